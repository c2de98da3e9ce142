#pragma once

#include <atomic>
#include <condition_variable>
#include <map>

#include "base/interruption.h"
#include "comm/watch/call_log.h"
#include "comm/watch/contact.h"
#include "comm/watch/watcher.h"
#include "rendezvous/acceptor.h"

namespace gangway {

struct WatchLimits {
  std::chrono::milliseconds warning;
  std::optional<std::chrono::milliseconds> timeout;
  std::chrono::milliseconds silence;

  static Result<WatchLimits> from_settings();
};

// One communicator's health. A rank that has gone is a fault only once the board shows that it is
// awaited. Whoever finds a fault tells its contacts, and they tell theirs. Used from any thread.
class Watch final : Watcher::Ward {
 public:
  // Interrupts a wait until it is dropped.
  using Vigil = std::shared_ptr<void>;

  Watch(std::shared_ptr<Watcher> watcher, int rank, Board board, const WatchLimits& limits);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // Each rank of a pair calls the first and then the second, at which the connection becomes a
  // line.
  Status send_pulse(const Connection& connection, Deadline deadline) const;
  static Result<PeerPulse> receive_pulse(const Connection& connection, Deadline deadline);
  void add_line(int rank, Connection connection, std::optional<PeerPulse> pulse = std::nullopt);
  // Takes calls from any rank. `names` is by rank, to remove the socket files of those that die.
  void answer_calls(std::unique_ptr<Acceptor> acceptor, std::vector<SocketName> names);
  // An error from it is a fault: at once, or only when the rank that it is `about` is awaited.
  void add_check(std::function<Status()> check, std::optional<int> about);

  Status health() const { return failed_ ? fail(failure_) : Status(); }
  // As a PeerCheck.
  Status check_peer(int rank);
  // The first failure stays, and is returned.
  Failure fail_for_good(const Error& error);
  // The same for a connection that broke, which its other end may have dropped over an earlier
  // failure.
  Failure fail_unless_told_why(const Error& error);
  // Such as "aborted its communicator". From then on nothing counts as awaited.
  void leave(std::string_view how);

  // Runs `change` on the log of calls.
  template <class Change>
  void log_calls(Change change) {
    const std::lock_guard lock(calls_mutex_);
    change(calls_);
  }

  bool has_line(int rank);
  void send(int rank, const Note& note);
  // Gives nothing if no such letter comes within a moment.
  Result<std::optional<Letter>> take_letter(int from, const std::string& topic);
  // Raises this thread's Interruption if one of the ranks goes or, with none, on any failure.
  Vigil keep_vigil(std::vector<int> ranks);

 private:
  struct KeptVigil {
    Interruption* interruption;
    std::vector<int> ranks;
  };

  void list_descriptors(std::vector<pollfd>& watched) override;
  void serve(const std::set<int>& ready, Clock::duration elapsed) override;

  Status sign_off();

  // These need the lock.
  Line& adopt(int rank, Connection connection);
  void take_calls();
  // Without `ready`, all of them.
  void read_lines(int rank, Contact& contact, const std::set<int>* ready);
  void hear(int rank, Contact& contact, Note note);
  void set_failure(const Error& error);
  Note news_of_failure() const;

  void judge(Clock::duration elapsed);
  Status judge_waits(Clock::duration elapsed);
  Status judge_wait(int rank, Contact& contact);
  Status judge_mismatch(int rank, Clock::duration elapsed);
  void inquire();
  std::string last_calls(int rank, const Contact& contact);

  const std::shared_ptr<Watcher> watcher_;
  const int rank_;
  const Board board_;
  const WatchLimits limits_;

  std::mutex mutex_;
  std::condition_variable news_;
  std::map<int, Contact> contacts_;
  std::unique_ptr<Acceptor> acceptor_;
  std::vector<SocketName> names_;
  std::vector<std::function<Status()>> checks_;
  std::list<KeptVigil> vigils_;
  bool left_ = false;
  Clock::duration since_inquiry_{};
  Clock::duration since_mismatch_{};
  Error failure_;  // Written once, before `failed_`.
  std::atomic<bool> failed_ = false;

  std::mutex calls_mutex_;
  CallLog calls_;
};

}  // namespace gangway
