#include "comm/init/executor_factory.h"

#include <set>

#include "comm/budget.h"
#include "comm/init/subgroups.h"
#include "execute/cpu/executor.h"
#include "execute/gpu/executor.h"

namespace gangway {
namespace {

void include_link(Channels& channels, std::size_t bytes, const ChannelTraits& traits) {
  channels.inbox_bytes = std::min(channels.inbox_bytes, bytes);
  if (traits.medium > channels.traits.medium) channels.traits = traits;
}

Channels channels_of(Use use, const Assembly& assembly, const std::vector<LinkInfo>& links) {
  const Neighbourhood& joined = assembly.neighbourhood;
  const bool only_large = use == Use::kLargeCollectives;
  const auto rings = only_large ? std::span(assembly.rings) : std::span<const Ring>();
  // A single rank has no link, and cuts its copies as if it had one.
  Channels channels{
      rings.empty() ? joined : Neighbourhood::of_rings(joined.rank(), rings),
      links.empty() ? link_request(assembly.choice, 1, 1).sizes({}).collectives : SIZE_MAX,
      {},
      only_large};
  for (const LinkInfo& info : links_on(rings, links)) {
    include_link(channels, info.layout.bytes(use), info.layout.traits(use));
  }
  for (const Neighbour& neighbour : assembly.neighbours) {
    const int port = channels.neighbourhood.port_of(neighbour.peer.rank);
    if (port >= 0) channels.attach(port, neighbour.peer.rank, neighbour.link.channel(use));
  }
  return channels;
}

Channels channels_of(const Subgroup& subgroup, const Assembly& assembly,
                     const std::vector<LinkInfo>& links) {
  Channels channels{subgroup.neighbourhood, SIZE_MAX};
  const std::set<int> members(subgroup.members.begin(), subgroup.members.end());
  for (const LinkInfo& info : links) {
    if (info.hierarchical_bytes > 0 && members.contains(info.from) && members.contains(info.to)) {
      include_link(channels, info.hierarchical_bytes, info.layout.traits());
    }
  }
  for (int port = 0; port < subgroup.neighbourhood.ports(); ++port) {
    for (const Neighbour& neighbour : assembly.neighbours) {
      if (neighbour.peer.rank == subgroup.rank_at(port))
        channels.attach(port, neighbour.peer.rank,
                        neighbour.hierarchical_link.channel(Use::kCollectives));
    }
  }
  return channels;
}

// From the routes that the pairs won, which every rank knows.
Cluster cluster_of(const Assembly& assembly, const std::vector<LinkInfo>& links) {
  const NodeGroups& node_groups = *assembly.node_groups;
  Cluster cluster{node_groups.ranks(),
                  node_groups.count(),
                  node_groups.smallest(),
                  node_groups.largest(),
                  kGpuWire,
                  true,
                  assembly.gpu ? kGpuLaunchUs : 0};
  for (const LinkInfo& info : links) {
    if (info.medium() == Medium::kNetwork) cluster.has_rdma &= info.over_rdma;
    if (node_groups.number_of(info.from) != node_groups.number_of(info.to)) continue;
    const Wire wire =
        std::array{kGpuWire, kHostWire, kRelayWire, kTcpWire}.at(static_cast<int>(info.medium()));
    if (wire.bytes_per_us < cluster.inside.bytes_per_us) cluster.inside = wire;
  }
  return cluster;
}

}  // namespace

Result<std::unique_ptr<Executor>> make_executor(const Assembly& assembly,
                                                const std::vector<LinkInfo>& links) {
  const Neighbourhood& joined = assembly.neighbourhood;
  const bool separates_large =
      assembly.has_relay || (joined.rings() == 0 && !assembly.rings.empty());
  ByScope<std::optional<Channels>> channels;
  channels[Scope::kAll] =
      channels_of(separates_large ? Use::kSmallCollectives : Use::kCollectives, assembly, links);
  if (separates_large)
    channels[Scope::kAllForLarge] = channels_of(Use::kLargeCollectives, assembly, links);
  for (const Subgroup& subgroup : subgroups_of(assembly.rank(), assembly.node_groups)) {
    channels[subgroup.scope] = channels_of(subgroup, assembly, links);
  }
  std::optional<Selector::Hierarchy> hierarchy;
  if (const std::optional<NodeGroups>& groups = assembly.node_groups) {
    hierarchy = {cluster_of(assembly, links),
                 static_cast<int>(groups->node_group_of(assembly.rank()).size()),
                 groups->place_of(assembly.rank())};
  }
  const Selector selector(assembly.ranks(), hierarchy);

  if (!assembly.gpu) {
    const auto& all = assembly.rank_table.identities;
    const auto here = std::ranges::count(all, all[assembly.rank()].boot_id, &Identity::boot_id);
    CpuWait long_wait(assembly.host_status, assembly.ranks(),
                      [&assembly](int rank) { return assembly.monitor->check_peer(rank); });
    return make_cpu_executor(channels, selector,
                             {std::move(long_wait), Spinner(static_cast<int>(here))});
  }
  return make_gpu_executor(*assembly.gpu, assembly.kernels, assembly.choice, channels, selector,
                           assembly.host_status);
}

}  // namespace gangway
