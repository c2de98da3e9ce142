#pragma once

#include "comm/assembly.h"
#include "comm/init/link_info.h"
#include "topology/topology.h"

namespace gangway {

// What init has at hand besides the roster.
struct ConnectContext {
  Session& session;
  AcceptQueue& acceptor;
  const Topology& topology;
  const NodeGroups& node_groups;
  bool wants_refusals;  // In the edges.
};

// Gives the assembly its neighbours and its rings, which follow from the topology and from the
// routes that pairs really won. Run by all ranks at once. Returns every link of the communicator,
// and every pair that no route joins.
Result<std::vector<LinkInfo>> connect_ranks(const ConnectContext& context, Assembly& assembly);

// After ControlPlane::send_liveness() on a joined neighbour's connection, gives that to the control
// plane, and the link's proxies to the monitor.
Status monitor_link(Neighbour& neighbour, Assembly& assembly, Deadline deadline);

// Run by both ranks of a pair at once. `collective_peers` is as in LinkRequest.
Result<Link> make_link(const Assembly& assembly, Peer& peer, int collective_peers,
                       Deadline deadline);

}  // namespace gangway
