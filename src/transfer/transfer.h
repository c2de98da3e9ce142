#pragma once

#include "cuda/pointer.h"
#include "transfer/agent.h"

// Reads and writes between the GPU memory of two processes that are no job's ranks. This is all
// that a front end uses. The owner makes a Registration and passes its key on. The initiator
// attaches to the key, which connects the two and chooses their route, and posts operations to a
// Queue. The owner's program takes no part in those.

namespace gangway::transfer {

// False if the settings turn gangway off, or keep it off the GPU.
Result<bool> is_enabled();

// Whether GANGWAY_REQUIRE lets a front end use its library's own means, which count as `net`.
bool may_fall_back();

// Lets whoever has its key read and write a range of GPU memory. Once it has been dropped the owner
// copies nothing more for peers. A peer that has mapped the allocation is asked to unmap it.
class Registration : Immovable {
 public:
  static Result<std::unique_ptr<Registration>> create(std::byte* address, std::size_t bytes);

  Registration(Agent& agent, std::byte* address, std::size_t bytes)
      : agent_(agent), address_(address), bytes_(bytes) {}
  ~Registration();

  Agent& agent() const { return agent_; }
  // If the memory has been freed and allocated again since the last call, as under a cache of
  // registrations, the key is a new one.
  Result<MemoryKey> key();

 private:
  Result<RegionInfo> describe_in(const cuda::AllocationInfo& allocation) const;

  Agent& agent_;
  std::byte* const address_;
  const std::size_t bytes_;
  std::mutex mutex_;
  std::optional<RegionId> region_;  // From the first key on.
  unsigned long long allocation_id_ = 0;
};

// A peer's registration, for operations whose local memory belongs to one agent.
class RemoteMemory {
 public:
  // Blocks while it connects. An error that is `shown` has been returned before.
  static Result<RemoteMemory> attach(Agent& agent, const MemoryKey& key);

  Agent& agent() const { return *agent_; }
  const Route& route() const { return attached_.initiator->route(); }
  // Attaching again makes a new connection.
  bool is_disconnected() const { return attached_.initiator->has_failed(); }

 private:
  friend class Queue;

  RemoteMemory(Agent& agent, Agent::Attached attached)
      : agent_(&agent), attached_(std::move(attached)) {}

  Agent* agent_;
  Agent::Attached attached_;
};

// Operations on one connection, for one thread at a time. They start by themselves, may overlap,
// and give their results in order. Dropping it cancels the rest, and waits only for running
// kernels.
class Queue : Immovable {
 public:
  // `wakeup` is notified of results.
  Queue(const RemoteMemory& memory, std::shared_ptr<Wakeup> wakeup);
  ~Queue();

  bool can_reach(const RemoteMemory& memory) const {
    return memory.attached_.initiator == initiator_;
  }
  bool is_disconnected() const { return initiator_->has_failed(); }

  void post(const RemoteMemory& memory, Direction direction, const Operation& operation);
  // Later operations start only once the earlier ones are complete.
  void fence() { state_->fence(); }
  // Says that no more are coming for now, which saves waiting for them.
  void end_burst() { state_->end_burst(); }

  bool is_finished() const { return state_->is_finished(); }
  bool has_result() const { return state_->has_result(); }
  // Of the oldest operation. After `access-denied` the queue goes on, and after any other error it
  // does not.
  Status take_result() { return state_->take_result(); }

 private:
  const Agent& agent_;
  const std::shared_ptr<Initiator> initiator_;
  const std::shared_ptr<QueueState> state_;
};

}  // namespace gangway::transfer
