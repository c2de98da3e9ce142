#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "base/descriptor.h"

namespace gangway {

// The one thread that looks after all of a process's communicators, for as long as it has any. It
// never calls CUDA.
class Watcher {
 public:
  static constexpr std::chrono::milliseconds kTick{50};

  class Ward {
   public:
    virtual void list_descriptors(std::vector<pollfd>& watched) = 0;
    // `elapsed` is 0 between ticks, and leaves out any time for which the process was stopped.
    virtual void serve(const std::set<int>& ready, Clock::duration elapsed) = 0;

   protected:
    ~Ward() = default;
  };

  static Result<std::shared_ptr<Watcher>> of_process();

  explicit Watcher(Bell bell) : bell_(std::move(bell)) {}
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  void add(Ward& ward);
  // The ward is not called again once this returns.
  void remove(Ward& ward);
  // For a ward that has new descriptors.
  void wake() const { bell_.ring(); }

  // The memory of this process's Pulse. Closed if the system has no robust mutexes.
  const Descriptor& pulse() const { return *pulse_; }

 private:
  void run(std::promise<Status>& started);

  const Bell bell_;
  const Descriptor no_pulse_;
  const Descriptor* pulse_ = &no_pulse_;
  std::mutex mutex_;
  std::vector<Ward*> wards_;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace gangway
