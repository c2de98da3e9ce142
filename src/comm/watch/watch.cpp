#include "comm/watch/watch.h"

#include "base/settings.h"
#include "base/thread.h"
#include "cause/sent_error.h"

// The watch's contacts: making them, and what they and this rank say. Its verdicts are in
// judge.cpp.

namespace gangway {

Result<WatchLimits> WatchLimits::from_settings() {
  WatchLimits limits{};
  GW_ASSIGN(limits.warning, setting::kStallWarning.duration());
  GW_ASSIGN(limits.silence, setting::kPeerTimeout.duration());
  if (parse_unsigned(setting::kTimeout.value()) != 0U && !setting::kTimeout.value().empty()) {
    GW_ASSIGN(limits.timeout, setting::kTimeout.duration());
  }
  return limits;
}

Watch::Watch(std::shared_ptr<Watcher> watcher, int rank, Board board, const WatchLimits& limits)
    : watcher_(std::move(watcher)), rank_(rank), board_(board), limits_(limits) {
  watcher_->add(*this);
}

Watch::~Watch() {
  watcher_->remove(*this);
  catching([this] { return sign_off(); });
}

Status Watch::sign_off() {
  leave("destroyed its communicator");
  // For the socket files of a rank that has only just died.
  for (auto& [rank, contact] : contacts_) read_lines(rank, contact, nullptr);
  return {};
}

Status Watch::send_pulse(const Connection& connection, Deadline deadline) const {
  return connection.send(true, deadline,
                         connection.carries_descriptors() ? &watcher_->pulse() : nullptr);
}

Result<PeerPulse> Watch::receive_pulse(const Connection& connection, Deadline deadline) {
  Descriptor memory;
  GW_TRY(connection.receive<bool>(deadline, &memory));
  return memory ? PeerPulse::open(memory) : PeerPulse();
}

void Watch::add_line(int rank, Connection connection, std::optional<PeerPulse> pulse) {
  const std::lock_guard lock(mutex_);
  if (pulse) contacts_[rank].pulse = std::move(*pulse);
  Line& line = adopt(rank, std::move(connection));
  if (failed_) line.send(news_of_failure());
  watcher_->wake();
}

Line& Watch::adopt(int rank, Connection connection) {
  connection.limit_silence(limits_.silence);
  return contacts_[rank].lines.emplace_back(std::move(connection));
}

void Watch::answer_calls(std::unique_ptr<Acceptor> acceptor, std::vector<SocketName> names) {
  const std::lock_guard lock(mutex_);
  acceptor_ = std::move(acceptor);
  names_ = std::move(names);
  watcher_->wake();
}

void Watch::add_check(std::function<Status()> check, std::optional<int> about) {
  const std::lock_guard lock(mutex_);
  (about ? contacts_[*about].checks : checks_).push_back(std::move(check));
}

Status Watch::check_peer(int rank) {
  const std::lock_guard lock(mutex_);
  GW_TRY(health());
  const auto contact = contacts_.find(rank);
  return contact == contacts_.end() ? Status() : contact->second.presence;
}

Failure Watch::fail_for_good(const Error& error) {
  const std::lock_guard lock(mutex_);
  set_failure(error);
  return fail(failure_);
}

Failure Watch::fail_unless_told_why(const Error& error) {
  std::unique_lock lock(mutex_);
  if (error.cause == &cause::kPeerLost) {
    news_.wait_for(lock, 4 * Watcher::kTick, [&] { return failed_.load(); });
  }
  set_failure(error);
  return fail(failure_);
}

void Watch::set_failure(const Error& error) {
  if (failed_) return;
  failure_ = error;
  failed_ = true;
  news_.notify_all();
  for (auto& [rank, contact] : contacts_) contact.send(news_of_failure());
}

Note Watch::news_of_failure() const {
  Error news = failure_;
  if (news.code != Code::kRemote && news.cause != &cause::kCallMismatch) {
    news.code = Code::kRemote;
    news.detail = text("rank {} failed: {}", rank_, failure_.detail);
  }
  return {Note::kFailed, wire::encode(SentError::from(news))};
}

void Watch::leave(std::string_view how) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(left_, true)) return;
  for (auto& [rank, contact] : contacts_) contact.send({Note::kLeft, std::string(how)});
}

bool Watch::has_line(int rank) {
  const std::lock_guard lock(mutex_);
  const auto contact = contacts_.find(rank);
  return contact != contacts_.end() &&
         (!std::ranges::all_of(contact->second.lines, &Line::awaits_greeting) ||
          !contact->second.reachability);
}

void Watch::send(int rank, const Note& note) {
  const std::lock_guard lock(mutex_);
  contacts_[rank].send(note);
  watcher_->wake();
}

Result<std::optional<Letter>> Watch::take_letter(int from, const std::string& topic) {
  std::unique_lock lock(mutex_);
  Contact& contact = contacts_[from];
  const auto find = [&] { return std::ranges::find(contact.letters, topic, &Letter::topic); };
  if (!news_.wait_for(lock, Watcher::kTick, [&] { return find() != contact.letters.end(); })) {
    GW_TRY(contact.reachability);
    return std::nullopt;
  }
  const auto found = find();
  Letter letter = std::move(*found);
  contact.letters.erase(found);
  return letter;
}

Watch::Vigil Watch::keep_vigil(std::vector<int> ranks) {
  if (Interruption::current() == nullptr) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto kept = vigils_.insert(vigils_.end(), {Interruption::current(), std::move(ranks)});
  return {nullptr, [this, kept](void* /*nothing*/) {
            const std::lock_guard again(mutex_);
            vigils_.erase(kept);
          }};
}

void Watch::list_descriptors(std::vector<pollfd>& watched) {
  const std::lock_guard lock(mutex_);
  if (acceptor_) watched.push_back(acceptor_->watch());
  for (const auto& [rank, contact] : contacts_) {
    for (const Line& line : contact.lines) watched.push_back(line.watch());
  }
}

void Watch::serve(const std::set<int>& ready, Clock::duration elapsed) {
  const std::lock_guard lock(mutex_);
  if (acceptor_ && ready.contains(acceptor_->watch().fd)) take_calls();
  for (auto& [rank, contact] : contacts_) read_lines(rank, contact, &ready);
  if (elapsed.count() > 0) judge(elapsed);
}

void Watch::take_calls() {
  auto arrivals = acceptor_->take();
  if (!arrivals) {
    acceptor_.reset();
    return set_failure(arrivals.error());
  }
  for (auto& [rank, connection] : *arrivals) {
    if (rank < 0 || rank >= std::ssize(names_)) continue;
    adopt(rank, std::move(connection)).awaits_greeting = true;
  }
}

void Watch::read_lines(int rank, Contact& contact, const std::set<int>* ready) {
  // Looked at first, so that all that the rank said before it died is heard.
  const bool died = contact.reachability && (contact.reported_dead || contact.pulse.has_stopped());
  std::optional<Error> ended;
  for (auto line = contact.lines.begin(); line != contact.lines.end();) {
    const bool due = died || ready == nullptr || ready->contains(line->watch().fd);
    auto note = due ? line->advance() : std::nullopt;
    if (!note) {
      ended = note.error();
      line = contact.lines.erase(line);
    } else if (!*note) {
      ++line;
    } else if ((*note)->kind == Note::kGreeting) {
      line->awaits_greeting = false;
      if (failed_) line->send(news_of_failure());
    } else if ((*note)->kind == Note::kHandOver) {
      contact.letters.push_back({(*note)->topic, "", line->take_connection()});
      line = contact.lines.erase(line);
      news_.notify_all();
    } else {
      hear(rank, contact, std::move(**note));
    }
  }
  if (died) ended = fail(cause::kPeerLost, "rank {} has ended", rank).value();
  if (!died && (!ended || !contact.lines.empty())) return;
  const bool is_hidden = contact.reported_dead || !contact.lines.empty();
  contact.close(*ended);
  if (names_.empty()) return;
  remove_socket_files(names_[rank]);
  // Beyond a mesh, ranks that do not have its pulse may be waiting for it.
  for (auto& [other, told] : contacts_) {
    if (is_hidden) told.send({Note::kObituary, wire::encode(rank)});
  }
}

void Watch::hear(int rank, Contact& contact, Note note) {
  if (note.kind == Note::kFailed) {
    const auto sent = wire::decode<SentError>(note.body);
    set_failure(sent ? sent->open() : sent.error());
  } else if (note.kind == Note::kLeft) {
    contact.presence = fail(cause::kPeerLost, "rank {} {}", rank, note.body);
  } else if (note.kind == Note::kObituary) {
    const int dead = wire::decode<int>(note.body).value_or(-1);
    if (dead < 0 || dead == rank_ || dead >= std::ssize(names_)) return;
    contacts_[dead].reported_dead = true;
    watcher_->wake();
  } else if (note.kind == Note::kInquiry) {
    const std::lock_guard lock(calls_mutex_);
    if (const Status agreed = calls_.compare(rank_, rank, note.body); !agreed) {
      set_failure(agreed.error());
    }
    contact.send({Note::kAnswer, calls_.last_call()});
  } else if (note.kind == Note::kAnswer) {
    contact.last_call = std::move(note.body);
    contact.owes_answer = false;
    contact.silent_for = {};
  } else {
    contact.letters.push_back({std::move(note.topic), std::move(note.body)});
    news_.notify_all();
  }
}

}  // namespace gangway
