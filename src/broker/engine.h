#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/descriptor.h"
#include "broker/direction.h"
#include "cuda/context.h"

namespace gangway::broker {

// The broker's context on one GPU, and the thread that copies from that GPU. The thread spins while
// there is traffic, naps for longer the longer there has been none, and blocks without directions.
class Engine {
 public:
  // It rings `retirements` whenever it has retired a direction.
  static Result<std::shared_ptr<Engine>> start(cuda::Device device,
                                               std::shared_ptr<const Bell> retirements);

  Engine(cuda::OwnedContext context, std::shared_ptr<const Bell> retirements)
      : context_(std::move(context)), retirements_(std::move(retirements)) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  cuda::ContextHandle context() const { return context_.get(); }

  // The direction must last until it is retired.
  void serve(Direction& direction);

 private:
  void run();
  bool advance_all();
  // False once the engine is to stop.
  bool pause(Clock::duration idle);

  const cuda::OwnedContext context_;
  const std::shared_ptr<const Bell> retirements_;
  std::vector<Direction*> directions_;  // The thread's own.
  Clock::time_point last_busy_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Direction*> arrivals_;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace gangway::broker
