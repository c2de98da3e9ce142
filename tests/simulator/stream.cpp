#include "simulator/stream.h"

#include <thread>

#include "base/thread.h"

namespace gangway::simulator {
namespace {

thread_local Queue* running_queue = nullptr;

}  // namespace

void wait_until(const std::function<bool()>& holds) {
  for (int turn = 0; !holds(); ++turn) {
    if (turn < 20) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(std::min(turn, 1000)));
    }
  }
}

std::shared_ptr<Queue> PrimaryContext::create_stream() {
  auto queue = std::make_shared<Queue>(*this);
  start_thread("simulated", [queue] { queue->run(); }).value().detach();
  const std::lock_guard guard(mutex);
  std::erase_if(streams, [](const auto& stream) { return stream.expired(); });
  streams.push_back(queue);
  return queue;
}

void PrimaryContext::synchronise() {
  std::unique_lock guard(mutex);
  const auto all = streams;
  guard.unlock();
  for (const auto& stream : all) {
    if (const auto queue = stream.lock()) {
      wait_until([&] { return queue->is_idle() || queue->is_hung(); });
    }
  }
}

void Queue::push(Operation operation) {
  // The real driver blocks a caller that is this far ahead, as a DriverContract test measures.
  constexpr int kDepth = 1024;
  wait_until([&] { return pending_ < kDepth; });
  const std::lock_guard lock(mutex_);
  ++pending_;
  operations_.push_back(std::move(operation));
  wake_.notify_one();
}

void Queue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  wake_.notify_one();
}

void Queue::run() {
  running_queue = this;
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return closed_ || !operations_.empty(); });
    if (operations_.empty()) return;
    const Operation operation = std::move(operations_.front());
    operations_.pop_front();
    lock.unlock();
    if (context_.sticky_error == kSuccess) {
      if (const ResultCode result = operation(); result != kSuccess) context_.sticky_error = result;
    }
    --pending_;
  }
}

void Queue::hang() {
  running_queue->hung_ = true;
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace gangway::simulator
