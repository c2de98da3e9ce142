#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "comm/setup.h"

namespace gangway {

// One rank of a group of ranks. Its methods may be called from any thread.
class Communicator {
 public:
  explicit Communicator(std::unique_ptr<Assembly> assembly) : assembly_(std::move(assembly)) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  int rank() const { return assembly_->neighbourhood.rank(); }
  int ranks() const { return assembly_->neighbourhood.ranks(); }
  const Assembly& assembly() const { return *assembly_; }
  // Whether run() returns only when the call has finished.
  bool blocks() const { return !assembly_->gpu; }

  // Refuses what no rank could run, with no effect on the communicator.
  Status check(const Call& call) const;
  // For a checked call. A failure is final: every later call returns it.
  Status run(const Call& call);
  Status health();

  // Waits for all calls so far.
  Status finish();
  void abort();

 private:
  Status look_at_brokers();
  Status fail_for_good(const Error& error);

  std::unique_ptr<Assembly> assembly_;
  std::mutex running_;
  std::atomic<bool> failed_ = false;
  std::mutex looking_;
  Deadline next_look_;  // At the brokers.
  std::mutex failure_mutex_;
  Error failure_;
};

}  // namespace gangway
