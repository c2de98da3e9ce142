#pragma once

#include <deque>

#include "transfer/mappings.h"

namespace gangway::transfer {

enum class Direction : std::uint8_t { kRead, kWrite };

struct Operation {
  std::byte* local;
  std::uint64_t remote;  // An address of the owner's.
  std::uint64_t bytes;
};

// What a Queue shares with the service thread: operations on their way there, and results on their
// way back. Operations are numbered from 0, and complete in that order.
class QueueState : Immovable {
 public:
  // As much of the oldest operation as has not been started.
  struct Next {
    const RemoteRegion& region;
    Direction direction;
    Operation operation;
    std::uint64_t number;
    bool awaits_earlier;
  };

  explicit QueueState(std::shared_ptr<Wakeup> wakeup) : wakeup_(std::move(wakeup)) {}

  // For the program's side, one thread at a time.
  void post(const std::shared_ptr<RemoteRegion>& region, Direction direction,
            const Operation& operation);
  void fence() { fences_next_ = true; }
  void end_burst() { burst_end_ = posted_.load(); }
  bool has_result() const { return taken_ < (is_broken_ ? posted_ : published_); }
  Status take_result();
  bool is_finished() const { return is_broken_ || published_ == posted_; }
  void cancel() { is_cancelled_ = true; }
  void wait_until_released() const { is_released_.wait(false); }

  // For the service thread. Takes new operations and passes results on, and says whether any came.
  bool exchange(Deadline now);
  bool needs_polling() const { return pulled_ != posted_ || published_ != completed_; }
  std::optional<Next> next() const;
  std::uint64_t backlog_bytes() const { return backlog_bytes_; }
  void consume(std::uint64_t bytes);
  // How many operations have been started whole.
  std::uint64_t started() const { return started_; }
  void fail_operation(std::uint64_t number, Error error);
  void complete_up_to(std::uint64_t count) { completed_ = count; }
  bool is_cancelled() const { return is_cancelled_; }
  // No kernel uses its memory any more. Operations that are left, or still to come, get `reason`.
  void release(const Error& reason);

 private:
  // Successive operations that differ only in their ranges.
  struct List {
    std::shared_ptr<RemoteRegion> region;
    Direction direction;
    bool awaits_earlier;
    std::vector<Operation> operations{};
  };

  void pull();

  const std::shared_ptr<Wakeup> wakeup_;
  std::mutex mutex_;  // Guards the next two.
  std::vector<List> staged_;
  std::map<std::uint64_t, Error> failures_;
  Error reason_;  // Set before is_broken_.
  std::atomic<bool> has_failures_ = false;
  std::atomic<bool> is_broken_ = false;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> is_released_ = false;
  std::atomic<std::uint64_t> posted_ = 0;
  std::atomic<std::uint64_t> burst_end_ = 0;
  std::atomic<std::uint64_t> published_ = 0;

  bool fences_next_ = false;
  std::uint64_t taken_ = 0;

  // The service thread's own, on another cache line than what is written for every operation.
  alignas(128) std::deque<List> backlog_;
  std::size_t index_ = 0;       // In the first list.
  std::uint64_t consumed_ = 0;  // Of that operation.
  std::uint64_t backlog_bytes_ = 0;
  std::uint64_t seen_ = 0;
  std::uint64_t pulled_ = 0;
  std::uint64_t started_ = 0;
  std::uint64_t completed_ = 0;
  Deadline last_post_;
  Deadline unpublished_since_;
};

}  // namespace gangway::transfer
