#include "comm/group.h"

#include <algorithm>

#include "base/thread.h"

namespace gangway {
namespace {

void keep_first_error(Status& first, Status next) {
  if (first) first = std::move(next);
}

}  // namespace

Group& Group::of_this_thread() {
  thread_local Group group;
  return group;
}

Status Group::end() {
  if (depth_ == 0) return fail(Code::kInvalidUsage, "no group is open on this thread");
  if (--depth_ > 0) return {};
  Status status;
  if (!inits_.empty()) status = run_together(std::exchange(inits_, {}));
  keep_first_error(status, catching([this] { return run_calls(); }));
  calls_.clear();
  for (const auto& teardown : std::exchange(teardowns_, {})) keep_first_error(status, teardown());
  return status;
}

Status Group::add_init(std::function<Status()> init) {
  if (!is_open()) return init();
  inits_.push_back(std::move(init));
  return {};
}

Status Group::add_call(const std::shared_ptr<Communicator>& communicator, const Call& call) {
  if (!is_open()) return communicator->run(call);
  calls_.push_back({communicator, call});
  return {};
}

Status Group::add_teardown(std::function<Status()> teardown) {
  if (!is_open()) return teardown();
  teardowns_.push_back(std::move(teardown));
  return {};
}

// Calls on a GPU only enqueue. On the CPU each communicator needs a thread, since they may be ranks
// of one job.
Status Group::run_calls() {
  Status status;
  std::vector<Communicator*> blocking;
  for (const auto& [communicator, call] : calls_) {
    if (!communicator->blocks()) {
      keep_first_error(status, communicator->run(call));
    } else if (std::ranges::count(blocking, communicator.get()) == 0) {
      blocking.push_back(communicator.get());
    }
  }
  if (blocking.empty()) return status;

  std::vector<std::function<Status()>> jobs;
  jobs.reserve(blocking.size());
  for (Communicator* own : blocking) {
    jobs.emplace_back([this, own]() -> Status {
      for (const auto& [communicator, call] : calls_) {
        if (communicator.get() == own) GW_TRY(own->run(call));
      }
      return {};
    });
  }
  keep_first_error(status, run_together(jobs));
  return status;
}

}  // namespace gangway
