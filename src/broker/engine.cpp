#include "broker/engine.h"

#include <algorithm>

#include "base/thread.h"

namespace gangway::broker {
namespace {

// A GPU cannot wake a thread by writing to memory. Napping for a fraction of the idle time delays
// the next copy by no more than that fraction of the gap before it.
constexpr auto kSpinTime = std::chrono::milliseconds(2);
constexpr int kIdleTimePerNap = 32;
constexpr Clock::duration kLongestNap = std::chrono::milliseconds(10);

}  // namespace

Result<std::shared_ptr<Engine>> Engine::start(cuda::Device device,
                                              std::shared_ptr<const Bell> retirements) {
  GW_ASSIGN(auto context, cuda::retain_context(device));
  auto engine = std::make_shared<Engine>(std::move(context), std::move(retirements));
  GW_ASSIGN(engine->thread_, start_thread("gangway-copy", [raw = engine.get()] { raw->run(); }));
  return engine;
}

Engine::~Engine() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_one();
}

void Engine::serve(Direction& direction) {
  const std::lock_guard lock(mutex_);
  arrivals_.push_back(&direction);
  wake_.notify_one();
}

void Engine::run() {
  const cuda::ContextScope scope(context());
  do {
    if (advance_all()) last_busy_ = Clock::now();
  } while (pause(Clock::now() - last_busy_));
}

bool Engine::advance_all() {
  bool moved = false;
  std::erase_if(directions_, [&](Direction* direction) {
    moved |= direction->advance();
    if (!direction->is_done()) return false;
    direction->retire();
    retirements_->ring();
    return true;
  });
  return moved;
}

bool Engine::pause(Clock::duration idle) {
  if (idle < kSpinTime) std::this_thread::yield();
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return stopping_ || !arrivals_.empty(); };
  if (directions_.empty()) {
    wake_.wait(lock, has_news);
  } else if (idle >= kSpinTime) {
    wake_.wait_for(lock, std::min(idle / kIdleTimePerNap, kLongestNap), has_news);
  }
  for (Direction* arrival : std::exchange(arrivals_, {})) {
    directions_.push_back(arrival);
    last_busy_ = Clock::now();
  }
  return !stopping_;
}

}  // namespace gangway::broker
