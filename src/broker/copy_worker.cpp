#include "broker/copy_worker.h"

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

Result<std::shared_ptr<CopyWorker>> CopyWorker::start(cuda::Device device,
                                                      std::shared_ptr<const WakeFd> retirements) {
  GW_ASSIGN(auto context, cuda::retain_context(device));
  auto copy_worker = std::make_shared<CopyWorker>(std::move(context), std::move(retirements));
  GW_ASSIGN(copy_worker->thread_,
            start_thread("gangway-copy", [raw = copy_worker.get()] { raw->run(); }));
  return copy_worker;
}

CopyWorker::~CopyWorker() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_one();
}

void CopyWorker::serve(CopyQueue& copy_queue) {
  const std::lock_guard lock(mutex_);
  arrivals_.push_back(&copy_queue);
  wake_.notify_one();
}

void CopyWorker::run() {
  const cuda::ContextScope scope(context());
  do {
    if (advance_all()) last_busy_ = Clock::now();
  } while (pause(Clock::now() - last_busy_));
}

bool CopyWorker::advance_all() {
  bool moved = false;
  std::erase_if(copy_queues_, [&](CopyQueue* copy_queue) {
    moved |= copy_queue->advance();
    if (!copy_queue->is_done()) return false;
    copy_queue->retire();
    retirements_->wake();
    return true;
  });
  return moved;
}

bool CopyWorker::pause(Clock::duration idle) {
  if (idle < kSpinTime) std::this_thread::yield();
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return stopping_ || !arrivals_.empty(); };
  if (copy_queues_.empty()) {
    wake_.wait(lock, has_news);
  } else if (idle >= kSpinTime) {
    wake_.wait_for(lock, std::min(idle / kIdleTimePerNap, kLongestNap), has_news);
  }
  for (CopyQueue* arrival : std::exchange(arrivals_, {})) {
    copy_queues_.push_back(arrival);
    last_busy_ = Clock::now();
  }
  return !stopping_;
}

}  // namespace gangway::broker
