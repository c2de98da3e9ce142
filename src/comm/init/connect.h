#pragma once

#include "comm/init/link_info.h"
#include "comm/shape.h"
#include "peer/peer_table.h"
#include "topology/topology.h"

// The part of init that NCCL calls transport set-up. It decides whom this rank is linked to, has
// the PeerTable make those links, and chooses the rings from the routes that pairs really got.

namespace gangway {

struct ConnectContext {
  Session& session;
  PeerTable& peers;
  const Topology& topology;
  std::span<const Identity> identities;  // By rank.
  bool wants_refusals;                   // In the result.
};

// All ranks call it at once. It completes the shape, and returns every link of the communicator and
// every pair that no route joins.
Result<std::vector<LinkInfo>> connect_ranks(const ConnectContext& context, CommShape& shape);

}  // namespace gangway
