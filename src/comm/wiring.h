#pragma once

#include "comm/assembly.h"
#include "comm/edges.h"
#include "topology/topology.h"

namespace gangway {

// What the ranks have found out about each other, and what this one was told to do.
struct Acquaintance {
  Session& session;
  Acceptor& acceptor;
  std::span<const Identity> identities;  // By rank, as is the next.
  std::span<const Endpoint> endpoints;
  const Topology& topology;
  std::vector<std::string> required_routes;
  std::chrono::milliseconds probe_time;
};

// Gives the assembly its neighbours and its rings, which follow from the topology and from the
// routes that pairs really won. Run by all ranks at once. Returns every link of the communicator.
Result<std::vector<Edge>> wire_up(const Acquaintance& acquaintance, Assembly& assembly);

}  // namespace gangway
