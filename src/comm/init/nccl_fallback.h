#pragma once

#include "comm/init/link_info.h"
#include "comm/init/peer_info.h"
#include "topology/topology.h"

// Whether a communicator goes to the program's own NCCL. All ranks decide on the same facts.

namespace gangway {

struct Decision {
  enum Choice : std::uint8_t {
    kKeep,
    kHandOver,  // If every rank has an NCCL.
    kMustHandOver,
  };

  Choice choice = kKeep;
  std::string reason;
};

// For the rank's card, from its own view of the machine.
int find_withheld_neighbour(std::span<const PeerInfo> infos, int rank, const Machine& view);

// These follow one another as init learns more, until one gives a decision.
Result<std::optional<Decision>> decide_by_settings(std::span<const PeerInfo> infos);
std::optional<Decision> decide_by_machines(std::span<const PeerInfo> infos);
Decision decide_by_routes(std::span<const PeerInfo> infos, const Topology& topology,
                          std::span<const LinkInfo> links);

}  // namespace gangway
