#pragma once

#include <memory>
#include <type_traits>

#include "base/deadline.h"
#include "cuda/defer_frees.h"
#include "cuda/driver.h"

// Owners of driver handles. Each is made, and must be dropped, with its context current.

namespace gangway::cuda {

template <auto kRelease>
struct Releaser {
  template <class Handle>
  void operator()(Handle handle) const {
    (driver().*kRelease)(handle);
  }
};

template <class Handle, auto kRelease>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;

template <auto kRelease>
struct MemoryReleaser {
  void operator()(std::byte* address) const {
    release([address] { (driver().*kRelease)(address); });
  }
};

template <auto kRelease>
using MemoryOwner = std::unique_ptr<std::byte, MemoryReleaser<kRelease>>;

using Stream = Owner<StreamHandle, &Driver::cuStreamDestroy>;
using Event = Owner<EventHandle, &Driver::cuEventDestroy>;
using DeviceMemory = MemoryOwner<&Driver::cuMemFree>;
using IpcMapping = MemoryOwner<&Driver::cuIpcCloseMemHandle>;
// Has the same address on the CPU and the GPU.
using PinnedMemory = MemoryOwner<&Driver::cuMemFreeHost>;
using HostRegistration = MemoryOwner<&Driver::cuMemHostUnregister>;

// Independent of the default stream, and of the highest priority.
Result<Stream> create_stream();
Result<Event> create_event();
Result<DeviceMemory> allocate_device(std::size_t bytes);
// Zeroed.
Result<PinnedMemory> allocate_pinned(std::size_t bytes);

// Under a DeferFrees an interruption ends the wait, since the stream may share one of the GPU's
// queues with one that is stuck.
Status finish(StreamHandle stream);
// Returns once the bytes are zero.
Status zero(Address address, std::size_t bytes, StreamHandle stream);

// False if the work is still running at the deadline, or soon after an Interruption.
Result<bool> finishes_by(StreamHandle stream, Deadline deadline);
Result<bool> finishes_by(EventHandle event, Deadline deadline);

}  // namespace gangway::cuda
