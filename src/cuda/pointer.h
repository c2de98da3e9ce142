#pragma once

#include "cuda/context.h"

namespace gangway::cuda {

// What the driver knows of the allocation that holds an address of the program's.
struct AllocationInfo {
  ContextHandle context = nullptr;  // Null for memory of the virtual memory API and of pools.
  Device device;
  unsigned long long id = 0;  // No later allocation has the same, even at this address.
  Address start = nullptr;
  std::size_t bytes = 0;
  bool has_legacy_ipc = false;

  bool holds(const std::byte* address, std::size_t length) const {
    return address >= start && length <= bytes &&
           static_cast<std::size_t>(address - start) <= bytes - length;
  }
};

// An error unless it is GPU memory. It needs no current context.
Result<AllocationInfo> allocation_at(Address address);

// The context that made the allocation, or else the primary one of its GPU.
Result<Context> context_of(Address address);

}  // namespace gangway::cuda
