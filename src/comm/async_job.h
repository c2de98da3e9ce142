#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <thread>

#include "base/interruption.h"

namespace gangway {

// Work that waits for other ranks, and that an abort must therefore be able to end, like NCCL's
// ncclAsyncJob: an init, a split, or the first send to a rank with no link yet. The C ABI makes
// one, and the thread's Group starts it. That of a non-blocking communicator runs on its own
// thread.
class AsyncJob {
 public:
  // `name` goes in front of a failure, which is printed.
  static Result<std::shared_ptr<AsyncJob>> create(std::string name, std::function<Status()> body,
                                                  bool in_background);

  AsyncJob(std::string name, std::function<Status()> body, bool in_background, WakeFd wake_fd)
      : name_(std::move(name)),
        in_background_(in_background),
        body_(std::move(body)),
        interruption_(std::move(wake_fd)) {}

  bool in_background() const { return in_background_; }

  // Once. Gives the outcome, which in the background is in_progress().
  Status start();
  Status outcome();

  void cancel(const Error& reason);
  // Returns at once if it has not been started.
  void wait();

 private:
  enum class State { kQueued, kRunning, kEnded };

  void run();
  void end(Status outcome);

  const std::string name_;
  const bool in_background_;
  std::function<Status()> body_;
  std::mutex mutex_;
  std::condition_variable ended_;
  State state_ = State::kQueued;
  std::optional<Interruption> interruption_;  // Until the end.
  Status outcome_ = in_progress();
  std::jthread thread_;
};

}  // namespace gangway
