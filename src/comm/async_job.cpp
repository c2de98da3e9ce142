#include "comm/async_job.h"

#include "base/log.h"
#include "base/standard_descriptors.h"
#include "base/thread.h"

namespace gangway {

Result<std::shared_ptr<AsyncJob>> AsyncJob::create(std::string name, std::function<Status()> body,
                                                   bool in_background) {
  GW_ASSIGN(auto wake_fd, WakeFd::create());
  return std::make_shared<AsyncJob>(std::move(name), std::move(body), in_background,
                                    std::move(wake_fd));
}

Status AsyncJob::start() {
  std::unique_lock lock(mutex_);
  state_ = State::kRunning;
  if (!in_background_) {
    lock.unlock();
    run();
    return outcome();
  }
  auto thread = start_thread("gangway-job", [this] { run(); });
  if (thread) {
    thread_ = std::move(*thread);
    return in_progress();
  }
  lock.unlock();
  end(fail(thread.error()));
  return outcome();
}

void AsyncJob::run() {
  Status outcome = interruption_->status();
  if (outcome) {
    const Interruption::Scope scope(&*interruption_);
    const StandardDescriptorGuard guard;  // For what UCX and the driver open.
    outcome = catching(body_);
    if (!outcome && !interruption_->status()) {
      const bool shown = outcome.error().shown;
      outcome = interruption_->status();
      outcome.error().shown |= shown;
    }
  }
  end(std::move(outcome));
}

void AsyncJob::end(Status outcome) {
  if (!outcome) show_fault(name_, outcome.error());
  body_ = nullptr;  // It may hold what holds this.
  const std::lock_guard lock(mutex_);
  outcome_ = std::move(outcome);
  state_ = State::kEnded;
  interruption_.reset();
  ended_.notify_all();
}

Status AsyncJob::outcome() {
  const std::lock_guard lock(mutex_);
  if (state_ == State::kEnded && thread_.joinable()) thread_.join();
  return outcome_;
}

void AsyncJob::cancel(const Error& reason) {
  const std::lock_guard lock(mutex_);
  if (interruption_) interruption_->raise(reason);
}

void AsyncJob::wait() {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [&] { return state_ != State::kRunning; });
}

}  // namespace gangway
