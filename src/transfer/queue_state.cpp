#include "transfer/queue_state.h"

namespace gangway::transfer {
namespace {

// While the program is still posting, operations are taken in bulk and results are held back. A
// result wakes UCX's progress thread, which then fights the posting thread for the worker's lock.
constexpr auto kPauseThatEndsABurst = std::chrono::microseconds(10);
constexpr std::uint64_t kOperationsWorthAKernel = 512;
constexpr auto kLongestHoldBack = std::chrono::milliseconds(2);

}  // namespace

void QueueState::post(const std::shared_ptr<RemoteRegion>& region, Direction direction,
                      const Operation& operation) {
  const std::lock_guard lock(mutex_);
  if (!is_broken_) {
    if (staged_.empty() || fences_next_ || staged_.back().region != region ||
        staged_.back().direction != direction) {
      staged_.push_back({region, direction, fences_next_});
    }
    staged_.back().operations.push_back(operation);
  }
  fences_next_ = false;
  ++posted_;
}

Status QueueState::take_result() {
  const std::uint64_t number = taken_++;
  if (has_failures_) {
    const std::lock_guard lock(mutex_);
    auto failure = failures_.extract(number);
    has_failures_ = !failures_.empty();
    if (failure) return fail(std::move(failure.mapped()));
  }
  if (number < published_) return {};
  return fail(reason_);
}

bool QueueState::exchange(Deadline now) {
  const std::uint64_t posted = posted_;
  const bool has_news = std::exchange(seen_, posted) != posted;
  if (has_news) last_post_ = now;
  const bool has_paused = burst_end_ == posted || now - last_post_ >= kPauseThatEndsABurst;
  if (posted > pulled_ && (has_paused || posted - pulled_ >= kOperationsWorthAKernel)) pull();

  if (published_ == completed_) {
    unpublished_since_ = now;
  } else if (has_paused || now - unpublished_since_ >= kLongestHoldBack) {
    published_ = completed_;
    wakeup_->notify();
  }
  return has_news;
}

void QueueState::pull() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  std::vector<List> lists = std::exchange(staged_, {});
  lock.unlock();
  for (List& list : lists) {
    if (list.operations.empty()) continue;  // Memory ran out as it was being posted.
    pulled_ += list.operations.size();
    for (const Operation& operation : list.operations) backlog_bytes_ += operation.bytes;
    backlog_.push_back(std::move(list));
  }
}

std::optional<QueueState::Next> QueueState::next() const {
  if (backlog_.empty()) return std::nullopt;
  const List& list = backlog_.front();
  const auto [local, remote, bytes] = list.operations[index_];
  return Next{*list.region,
              list.direction,
              {local + consumed_, remote + consumed_, bytes - consumed_},
              started_,
              list.awaits_earlier && index_ == 0 && consumed_ == 0};
}

void QueueState::consume(std::uint64_t bytes) {
  const List& list = backlog_.front();
  backlog_bytes_ -= bytes;
  consumed_ += bytes;
  if (consumed_ < list.operations[index_].bytes) return;
  consumed_ = 0;
  ++started_;
  if (++index_ < list.operations.size()) return;
  index_ = 0;
  backlog_.pop_front();
}

void QueueState::fail_operation(std::uint64_t number, Error error) {
  const std::lock_guard lock(mutex_);
  failures_.emplace(number, std::move(error));
  has_failures_ = true;
}

void QueueState::release(const Error& reason) {
  reason_ = reason;
  published_ = completed_;
  backlog_.clear();
  {
    const std::lock_guard lock(mutex_);
    staged_.clear();
    is_broken_ = true;
  }
  wakeup_->notify();
  is_released_ = true;
  is_released_.notify_all();
}

}  // namespace gangway::transfer
