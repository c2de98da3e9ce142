#pragma once

#include "route/route.h"
#include "topology/machine.h"

namespace gangway {

// Slots in each rank's own host memory, carried by UCX: over RDMA, and then over TCP.
Result<std::vector<std::unique_ptr<Transport>>> net_transports(const Pair& pair);

inline constexpr std::string_view kOverRdma = "UCX over RDMA";

// The RDMA devices that this process may use.
std::vector<Nic> usable_rdma_nics();

}  // namespace gangway
