#include "ucx/endpoint.h"

#include <algorithm>

#include "base/log.h"
#include "ucx/status.h"

namespace gangway::ucx {

using transfer::Queue;

bool Endpoint::has_result() const {
  return !pending_.empty() &&
         (pending_.front().queue == nullptr || pending_.front().queue->has_result());
}

void Endpoint::post(transfer::Direction direction, const uct_iov_t& local, std::uint64_t remote,
                    RemoteKey& key, uct_completion_t* completion) {
  const auto* handle = static_cast<const MemoryHandle*>(local.memh);
  // Room is made first, so that no operation is under way without an entry.
  Pending& entry = pending_.emplace_back(Pending{nullptr, nullptr, UCS_OK});
  const Status posted =
      handle == nullptr || !*handle
          ? fail(Code::kInvalidArgument, "the local buffer at {} could not be registered",
                 local.buffer)
          : key.with_memory_for((*handle)->agent(), [&](const transfer::RemoteMemory& memory) {
              Queue& queue = queue_for(memory);
              queue.post(
                  memory, direction,
                  {static_cast<std::byte*>(local.buffer), remote, local.length * local.count});
              entry.queue = &queue;
            });
  entry.completion = completion;
  if (!posted) {
    entry.status = note_failure(posted.error());
    wakeup_->notify();
  }
}

Queue& Endpoint::queue_for(const transfer::RemoteMemory& memory) {
  auto chosen =
      std::ranges::find_if(queues_, [&](const Queue& queue) { return queue.can_reach(memory); });
  if (chosen == queues_.end()) {
    queues_.remove_if([&](const Queue& queue) {
      return queue.is_disconnected() && std::ranges::count(pending_, &queue, &Pending::queue) == 0;
    });
    chosen = queues_.emplace(queues_.end(), memory, wakeup_);
  }
  // A queue orders only its own operations. Several are rare, so this simply waits.
  if (std::exchange(is_fenced_, false)) {
    for (Queue& queue : queues_) {
      while (queues_.size() > 1 && !queue.is_finished()) std::this_thread::yield();
    }
    chosen->fence();
  }
  return *chosen;
}

void Endpoint::fence() { is_fenced_ = !pending_.empty(); }

void Endpoint::end_burst() {
  for (Queue& queue : queues_) queue.end_burst();
}

ucs_status_t Endpoint::flush(bool cancels, uct_completion_t* completion) {
  if (cancels) {
    for (Pending& entry : pending_) {
      if (std::exchange(entry.queue, nullptr) != nullptr) entry.status = UCS_ERR_CANCELED;
    }
    queues_.clear();
    failure_since_flush_ = UCS_OK;
    wakeup_->notify();
  }
  if (pending_.empty()) return std::exchange(failure_since_flush_, UCS_OK);
  end_burst();
  if (completion != nullptr) pending_.push_back({completion, nullptr, UCS_OK});
  return UCS_INPROGRESS;
}

void Endpoint::close() {
  pending_.clear();
  queues_.clear();
  connection_error_ = UCS_OK;
}

unsigned Endpoint::progress() {
  unsigned count = 0;
  for (; has_result(); ++count) {
    auto [completion, queue, status] = pending_.front();
    pending_.pop_front();
    if (queue == nullptr && status == UCS_OK) {
      complete(completion, std::exchange(failure_since_flush_, UCS_OK));
      continue;
    }
    if (queue != nullptr) {
      if (Status result = queue->take_result(); !result)
        status = note_failure(std::move(result.error()));
    }
    if (status != UCS_OK && status != UCS_ERR_CANCELED) failure_since_flush_ = status;
    complete(completion, status);
  }
  return count;
}

ucs_status_t Endpoint::note_failure(Error error) {
  const ucs_status_t status = ucs_status_of(error);
  error.shown = std::exchange(has_shown_failure_, true);
  show_fault("a GPU transfer failed", error);
  if (error.code != Code::kInvalidArgument) connection_error_ = status;
  return status;
}

}  // namespace gangway::ucx
