#pragma once

#include <future>
#include <list>
#include <mutex>

#include "transfer/copier.h"
#include "transfer/wakeup.h"

namespace gangway::transfer {

// The thread that starts all of an agent's copies and serves its connections. It spins for a moment
// after any work, naps while it awaits the GPU or the broker, and otherwise sleeps. It makes no
// call that waits for the program's kernels. It runs until the process ends.
class Service : Immovable {
 public:
  // Its calls run on the service thread.
  class Handler : Immovable {
   public:
    virtual ~Handler() = default;

    virtual pollfd watch() const { return {-1, 0, 0}; }
    // True if anything moved. `is_ready` is about the descriptor.
    virtual bool advance(bool /*is_ready*/) { return false; }
    // Ten times a second.
    virtual void tick() {}
    // Whether it awaits something that no descriptor tells of.
    virtual bool needs_polling() const { return false; }
    // For one that has run out of memory half way through a call.
    virtual void close(const Error& /*reason*/) {}
    // It is then dropped.
    virtual bool is_over() const { return false; }
  };

  static Result<std::unique_ptr<Service>> start(const Gpu& gpu);
  Service(const Gpu& gpu, Copier copier, WakeFd wake_fd)
      : gpu_(gpu), copier_(std::move(copier)), wakeup_(std::move(wake_fd)) {}

  // For any thread.
  void add(std::shared_ptr<Handler> handler);
  void post(std::function<void()> task);
  void wake() { wakeup_.notify(); }
  // The memory of the thread's LivenessLock. Closed if the system has no robust mutexes.
  const Descriptor& liveness() const { return *liveness_; }
  // On a thread of its own with the context current, for work that may block.
  Status run_aside(std::function<void()> work) const;

  // For the service thread.
  Copier& copier() { return copier_; }
  // Giving memory back to the driver waits for the program's kernels, so another thread does it.
  void drop_aside(std::shared_ptr<void> resources);

 private:
  void run(std::promise<Status>& started);
  void turn();
  bool run_tasks();
  bool serve(Handler& handler, bool is_ready, bool is_tick);
  Clock::duration time_to_sleep();
  void start_dropping();

  const Gpu& gpu_;
  Copier copier_;
  Wakeup wakeup_;
  const Descriptor no_liveness_;
  const Descriptor* liveness_ = &no_liveness_;

  std::mutex mutex_;
  std::vector<std::function<void()>> tasks_;
  std::atomic<bool> has_tasks_ = false;

  std::list<std::shared_ptr<Handler>> handlers_;
  std::vector<pollfd> watched_;
  Deadline last_busy_ = Clock::now();
  Deadline next_tick_ = Clock::now();
  std::vector<std::shared_ptr<void>> to_drop_;
  std::vector<std::shared_ptr<void>> being_dropped_;
  std::atomic<bool> is_dropping_ = false;
};

}  // namespace gangway::transfer
