#include "base/log.h"
#include "cause/catalogue.h"
#include "comm/watch/watch.h"

// What the watch makes of its board and its contacts, at each tick.

namespace gangway {
namespace {

using std::chrono::milliseconds;

// What a rank sent before it went may still be on its way, through a broker or a busy GPU.
constexpr milliseconds kTimeForLastData(500);
constexpr milliseconds kTimeBetweenInquiries(500);
constexpr milliseconds kTimeForAnswer(300);

void time_contact(Contact& contact, std::uint32_t* awaited, Clock::duration elapsed) {
  std::uint32_t state = Board::kBegun;
  std::atomic_ref(*awaited).compare_exchange_strong(state, Board::kSeen);
  const bool same_wait = state == Board::kSeen;
  contact.awaited_for = same_wait ? contact.awaited_for + elapsed : Clock::duration();
  contact.warned &= same_wait;
  if (!contact.presence) contact.absent_for += elapsed;
  if (!contact.reachability) contact.unreachable_for += elapsed;
  if (contact.owes_answer) contact.silent_for += elapsed;
}

double in_seconds(milliseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

void Watch::judge(Clock::duration elapsed) {
  for (auto& [rank, contact] : contacts_) time_contact(contact, board_.awaited(rank), elapsed);
  if (!failed_ && !left_) {
    if (const Status verdict = judge_waits(elapsed); !verdict) set_failure(verdict.error());
  }
  for (const auto& [interruption, ranks] : vigils_) {
    if (ranks.empty() && failed_) interruption->raise(failure_);
    for (const int rank : ranks) {
      const auto contact = contacts_.find(rank);
      if (contact != contacts_.end() && contact->second.unreachable_for >= kTimeForLastData) {
        interruption->raise(contact->second.reachability.error());
      }
    }
  }
}

Status Watch::judge_waits(Clock::duration elapsed) {
  for (const auto& check : checks_) GW_TRY(check());
  if (const std::uint32_t mismatch = read_word(board_.mismatch()); mismatch != 0) {
    return judge_mismatch(static_cast<int>(mismatch - 1), elapsed);
  }
  Clock::duration longest{};
  for (auto& [rank, contact] : contacts_) {
    GW_TRY(judge_wait(rank, contact));
    longest = std::max(longest, contact.awaited_for);
  }
  since_inquiry_ += elapsed;
  if (std::min(longest, since_inquiry_) >= kTimeBetweenInquiries) inquire();
  return {};
}

Status Watch::judge_wait(int rank, Contact& contact) {
  if (std::min(contact.awaited_for, contact.absent_for) >= kTimeForLastData) {
    return contact.presence;
  }
  for (const auto& check : contact.checks) {
    const Status link =
        contact.awaited_for >= kTimeForLastData && contact.presence ? check() : Status();
    // The rank's own word, if one is coming, says more.
    if (!link && (contact.broken_for += Watcher::kTick) >= kTimeForLastData) {
      return fail(cause::kPeerLost, "the network connection to rank {} broke: {}", rank,
                  link.error().detail);
    }
  }
  const auto complaint = [&](milliseconds time) {
    return text(
        "rank {} has waited {:g} s for rank {}{}. {}", rank_, in_seconds(time), rank,
        contact.silent_for > kTimeForAnswer ? ", which does not answer and may be stopped" : "",
        last_calls(rank, contact));
  };
  if (limits_.timeout && contact.awaited_for >= *limits_.timeout) {
    return fail(cause::kCallTimedOut, "{}", complaint(*limits_.timeout));
  }
  if (contact.awaited_for >= limits_.warning && !std::exchange(contact.warned, true)) {
    log(Level::kNotice, complaint(limits_.warning));
  }
  return {};
}

// The rank that is asked can usually say which calls differ, and then fails first.
Status Watch::judge_mismatch(int rank, Clock::duration elapsed) {
  if (since_mismatch_.count() == 0) inquire();
  since_mismatch_ += elapsed;
  if (since_mismatch_ < kTimeForAnswer) return {};
  return fail(cause::kCallMismatch, "what rank {} sent to rank {} belongs to another call. {}",
              rank, rank_, last_calls(rank, contacts_[rank]));
}

// All are asked, since in a ring the two ranks that differ need not be waiting for each other.
void Watch::inquire() {
  since_inquiry_ = {};
  Note inquiry{Note::kInquiry};
  log_calls([&](const CallLog& calls) { inquiry.body = calls.encode(); });
  for (auto& [rank, contact] : contacts_) {
    if (!std::exchange(contact.owes_answer, true)) contact.send(inquiry);
  }
}

std::string Watch::last_calls(int rank, const Contact& contact) {
  const std::lock_guard lock(calls_mutex_);
  return text("Last call of rank {}: {}; of rank {}: {}", rank, contact.last_call, rank_,
              calls_.last_call());
}

}  // namespace gangway
