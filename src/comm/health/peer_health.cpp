#include "comm/health/peer_health.h"

#include <algorithm>
#include <atomic>

namespace gangway {

void PeerHealth::add_proxy(Proxy& proxy) {
  proxies_.push_back({&proxy});
  tell_proxies_if_left();
}

void PeerHealth::mark_absent(const Error& why) {
  if (presence) presence = fail(why);
  tell_proxies_if_left();
}

// A rank that is only silent may still be waiting for the data.
void PeerHealth::tell_proxies_if_left() {
  if (presence || presence.error().cause != &cause::kPeerLost) return;
  for (const WatchedProxy& watched : proxies_) watched.proxy->peer_has_left();
}

void PeerHealth::abort_proxies() {
  for (const WatchedProxy& watched : proxies_) watched.proxy->abort();
}

void PeerHealth::tick(std::uint32_t* awaited, Clock::duration elapsed) {
  std::uint32_t state = HostStatus::kBegun;
  std::atomic_ref(*awaited).compare_exchange_strong(state, HostStatus::kSeen);
  if (state == HostStatus::kSeen) {
    awaited_for += elapsed;
  } else {
    awaited_for = overdue_for_ = {};
    warned = false;
    for (WatchedProxy& watched : proxies_) watched = {watched.proxy};
  }
  if (!reachability) unreachable_for += elapsed;
  if (owes_reply) unanswered_for += elapsed;
  since_reply_ += elapsed;
}

Status PeerHealth::check_proxies() {
  for (const WatchedProxy& watched : proxies_) GW_TRY(watched.proxy->health());
  return {};
}

Status PeerHealth::check_presence(Clock::duration elapsed) {
  if (presence || awaited_for.count() == 0) return {};
  bool drained = true;
  for (const WatchedProxy& watched : proxies_) drained &= watched.proxy->is_drained();
  if (drained) overdue_for_ += elapsed;
  return overdue_for_ >= kTimeForLastData ? presence : Status();
}

Status PeerHealth::check_data_connections(int rank, std::chrono::milliseconds silence) {
  // A long gap between two replies means that the rank was stopped, and its proxy with it.
  constexpr Clock::duration kLongestCountedGap = std::chrono::seconds(1);
  const Clock::duration gap = std::min(std::exchange(since_reply_, {}), kLongestCountedGap);
  if (!presence || awaited_for.count() == 0) return {};
  for (WatchedProxy& watched : proxies_) {
    const auto before = std::exchange(watched.at_last_reply, watched.proxy->ping());
    if (!before) continue;
    // This reply was asked for after the break, so the rank's own end cannot have caused that.
    if (!before->status) {
      return fail(cause::kPeerLost, "the network connection to rank {} broke: {}", rank,
                  before->status.error().detail);
    }
    const bool silent = watched.at_last_reply->messages_heard == before->messages_heard;
    watched.silent_for = silent ? watched.silent_for + gap : Clock::duration();
    watched.silent_replies = silent ? watched.silent_replies + 1 : 0;
    if (watched.silent_replies < 2 || watched.silent_for < silence) continue;
    return fail(cause::kPeerSilent,
                "the data connection to rank {} has carried nothing for {:g} s, although that rank "
                "answers on its control connection. A firewall or a wrong MTU may be dropping "
                "UCX's packets",
                rank, in_seconds(silence));
  }
  return {};
}

}  // namespace gangway
