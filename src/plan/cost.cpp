#include "plan/cost.h"

#include <algorithm>

#include "plan/cut.h"
#include "topology/neighbourhood.h"

namespace gangway {
namespace {

double over(const Wire& wire, double hops, double bytes) {
  return hops * wire.latency_us + bytes / wire.bytes_per_us;
}

const Wire& network_of(const Cluster& cluster) { return cluster.has_rdma ? kRdmaWire : kTcpWire; }

// Each of `members` ranks has `bytes` and sends to `remote_peers` across a wire that `sharers`
// share.
double mesh_time(const Wire& wire, int members, int remote_peers, int sharers, double bytes) {
  const bool one_shot = members == 2 || bytes * (members - 1) <= kOneShotNetBytes;
  return over(wire, one_shot ? 1 : 2,
              bytes * remote_peers * sharers * (one_shot ? 1 : 2.0 / members));
}

double ring_time(const Wire& wire, int members, double bytes) {
  return over(wire, 2 * (members - 1), bytes * 2 * (members - 1) / members);
}

double tree_time(const Wire& wire, int members, double bytes) {
  int depth = 0;
  for (int rank = members - 1; rank > 0; rank = (rank - 1) / kTreeFanOut) ++depth;
  return 2 * depth * over(wire, 1, bytes * kTreeFanOut);
}

double flat_time(const Cluster& cluster, double bytes) {
  const Wire& network = network_of(cluster);
  const int sharers = cluster.has_rdma ? 1 : cluster.largest;
  return cluster.launch_us +
         (cluster.ranks > kMaxPorts
              ? ring_time(network, cluster.ranks, bytes)
              : mesh_time(network, cluster.ranks, cluster.ranks - cluster.largest, sharers, bytes));
}

double staged_time(const Cluster& cluster, int slices, bool on_tree, double bytes) {
  const Wire& network = network_of(cluster);
  const double slice = std::max(bytes / slices, std::min<double>(bytes, kChunkGranule));
  const int sharers = cluster.has_rdma ? 1 : slices;
  const int node_groups = cluster.node_groups;
  const double crossing = node_groups <= kMaxPorts
                              ? mesh_time(network, node_groups, node_groups - 1, sharers, slice)
                          : on_tree ? tree_time(network, node_groups, slice)
                                    : ring_time(network, node_groups, slice * sharers);
  const double inside = cluster.launch_us + over(cluster.inside, 1, slice * (cluster.largest - 1));
  return cluster.launch_us + crossing + (cluster.largest > 1 ? 2 * inside : 0);
}

}  // namespace

double microseconds_for(Form form, const Cluster& cluster, std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (form == Form::kFlat) return flat_time(cluster, size);
  if (form == Form::kLeaders) return staged_time(cluster, 1, /*on_tree=*/true, size);
  return staged_time(cluster, cluster.smallest, /*on_tree=*/false, size);
}

Form fastest_form(const Cluster& cluster, std::size_t bytes) {
  return std::ranges::min(kForms, {},
                          [&](Form form) { return microseconds_for(form, cluster, bytes); });
}

}  // namespace gangway
