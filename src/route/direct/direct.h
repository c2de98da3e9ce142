#pragma once

#include "channel/fifo.h"
#include "route/route.h"

// `direct`: an inbox lies in its owner's GPU memory, and the peer's kernels write into it.

namespace gangway {

Result<Transports> direct_transports(const Pair& pair);

inline constexpr Route kDirectRoute{
    "direct", {.medium = Medium::kGpuMemory, .most_fifo_slots = kMostFifoSlots}, direct_transports};

std::unique_ptr<Transport> make_same_process_transport();
std::unique_ptr<Transport> make_descriptor_transport();
std::unique_ptr<Transport> make_legacy_ipc_transport();
std::unique_ptr<Transport> make_fabric_transport();

// Names the cause of the driver's refusal to map the peer's memory.
Error mapping_refusal(const Identity& self, const Identity& other, Error error);

// The same for a legacy IPC handle, which has one more way to fail.
Error legacy_refusal(const Identity& self, const Identity& other, Error error);

}  // namespace gangway
