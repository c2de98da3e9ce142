#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "comm/communicator.h"

namespace gangway {

// What a thread asks for between ncclGroupStart and the outermost ncclGroupEnd. Outside a group,
// everything runs at once.
class Group {
 public:
  static Group& of_this_thread();

  bool is_open() const { return depth_ > 0; }
  void start() { ++depth_; }
  Status end();

  Status add_init(std::function<Status()> init);
  Status add_call(const std::shared_ptr<Communicator>& communicator, const Call& call);
  // Finalising and destroying come last, so that all aborts of a group precede any wait.
  Status add_teardown(std::function<Status()> teardown);

 private:
  struct PendingCall {
    std::shared_ptr<Communicator> communicator;
    Call call;
  };

  Status run_calls();

  int depth_ = 0;
  std::vector<std::function<Status()>> inits_;
  std::vector<PendingCall> calls_;
  std::vector<std::function<Status()>> teardowns_;
};

}  // namespace gangway
