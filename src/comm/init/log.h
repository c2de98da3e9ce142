#pragma once

#include "comm/assembly.h"
#include "comm/init/link_info.h"
#include "comm/init/peer_info.h"
#include "topology/topology.h"

namespace gangway {

// What init has come to.
struct Outcome {
  const Assembly& assembly;
  const Topology& topology;
  std::span<const LinkInfo> links;  // None after a hand-over.
  std::string name;                 // The program's for the communicator, if any.
  std::string reason;               // For handing it over, or for not doing so.
  int nccl_version = 0;             // If it was handed over.
  std::span<const PeerInfo> infos{};
};

// Writes it to the log, and on rank 0 to GANGWAY_REPORT.
void log_init(const Outcome& outcome);

// For a communicator that NCCL makes by itself, of which gangway knows no more.
void log_bypass(int rank, int ranks, int nccl_version);

}  // namespace gangway
