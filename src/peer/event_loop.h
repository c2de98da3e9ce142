#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "base/descriptor.h"
#include "base/pause_detector.h"

namespace gangway {

// The one thread that serves the control planes and health monitors of all of a process's
// communicators, for as long as it has any. It never calls CUDA, since any such call can block
// behind a stream that waits. Init gets it from of_process(), and handlers add themselves.
class EventLoop : Immovable {
 public:
  static constexpr std::chrono::milliseconds kTick{50};

  class Handler {
   public:
    virtual void list_descriptors(std::vector<pollfd>& /*watched*/) {}
    // `elapsed` is 0 between ticks, and leaves out any time for which the process was stopped.
    virtual void serve(const std::set<int>& ready, Clock::duration elapsed) = 0;

   protected:
    ~Handler() = default;
  };

  static Result<std::shared_ptr<EventLoop>> of_process();

  explicit EventLoop(WakeFd wake_fd) : wake_fd_(std::move(wake_fd)) {}
  ~EventLoop();

  // In each turn, handlers are served in the order in which they were added.
  void add(Handler& handler);
  // The handler is not called again once this returns.
  void remove(Handler& handler);
  // For a handler that has new descriptors.
  void wake() const { wake_fd_.wake(); }

  // The memory of this process's LivenessLock. Closed if the system has no robust mutexes.
  const Descriptor& liveness() const { return *liveness_; }
  const PauseDetector& pauses() const { return pauses_; }

 private:
  void run(std::promise<Status>& started);
  void turn();

  const WakeFd wake_fd_;
  const Descriptor no_liveness_;
  const Descriptor* liveness_ = &no_liveness_;
  PauseDetector pauses_;
  Deadline last_tick_ = Clock::now();
  std::mutex mutex_;
  std::vector<Handler*> handlers_;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace gangway
