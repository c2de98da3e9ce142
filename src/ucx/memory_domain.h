#pragma once

#include "transfer/transfer.h"
#include "ucx/library.h"

// UCX's memory domain: registering GPU memory, and packing and unpacking its keys. Unpacking is
// where a process first meets a peer, and the last point at which UCX can still choose another
// transport.

namespace gangway::ucx {

// What a uct_mem_h points to. Null for memory that is left to UCX.
using MemoryHandle = std::unique_ptr<transfer::Registration>;

// What a uct_rkey_t points to. Several workers may use one at once.
class RemoteKey {
 public:
  RemoteKey(transfer::MemoryKey key, transfer::RemoteMemory memory)
      : key_(std::move(key)), attachments_{std::move(memory)} {}

  const transfer::RegionId& region() const { return key_.region; }

  // Calls `use` with the memory as one of this process's GPUs reaches it. It blocks to attach first
  // if that GPU is another than was guessed, or if the connection has broken, as when a broker
  // restarts.
  template <class Use>
  Status with_memory_for(transfer::Agent& agent, const Use& use) {
    const std::lock_guard lock(mutex_);
    GW_ASSIGN(const transfer::RemoteMemory* memory, memory_for(agent));
    use(*memory);
    return {};
  }

 private:
  Result<const transfer::RemoteMemory*> memory_for(transfer::Agent& agent);

  const transfer::MemoryKey key_;
  std::mutex mutex_;
  std::vector<transfer::RemoteMemory> attachments_;
};

// Our entry in one copy of UCX's list of components.
struct Component : ComponentAbi {
  Library library;
  TransportAbi transport;
  InternalOperations internal_operations{};
};

void add_memory_domain(Component& component);

}  // namespace gangway::ucx
