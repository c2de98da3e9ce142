#pragma once

#include "comm/init/link_info.h"
#include "comm/init/peer_info.h"
#include "comm/shape.h"
#include "peer/peer_table.h"
#include "topology/topology.h"

// What init says at its end: in the log, and on rank 0 in GANGWAY_REPORT.

namespace gangway {

struct InitSummary {
  int rank;
  int ranks;
  std::string name;                   // The program's for the communicator, if any.
  std::string reason;                 // For handing it over, or for not doing so.
  int nccl_version;                   // 0 unless it is handed over.
  std::span<const PeerInfo> infos{};  // None if NCCL makes it without gangway's init.
};

void log_init(const InitSummary& summary, const CommShape& shape, PeerTable& peers,
              const Topology& topology, const std::vector<LinkInfo>& links);
void log_hand_over(const InitSummary& summary);

}  // namespace gangway
