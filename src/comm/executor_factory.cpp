#include "comm/executor_factory.h"

#include <set>

#include "comm/subgroups.h"
#include "cuda/virtual_memory.h"
#include "execute/cpu/executor.h"
#include "execute/fused/launcher.h"
#include "execute/stream/launcher.h"

namespace gangway {
namespace {

enum class SizeClass { kAll, kSmall, kLarge };

// The part of one link's memory that a tier uses.
struct Share {
  bool on_companion;
  std::size_t offset;
  std::size_t bytes;
  Medium medium;
};

Share share_of(SizeClass size_class, Medium medium, std::size_t inbox_bytes,
               std::size_t companion_bytes) {
  if (medium == Medium::kRelay && size_class == SizeClass::kSmall) {
    return {true, 0, companion_bytes, Medium::kHostMemory};
  }
  if (medium == Medium::kRelay || size_class == SizeClass::kAll)
    return {false, 0, inbox_bytes, medium};
  // About a third, less the signals of the rest, whose slots can then be powers of two.
  const std::size_t granule =
      inbox_bytes > cuda::kAllocationGranule ? cuda::kAllocationGranule : 64 * kKiB;
  const std::size_t front = round_up(inbox_bytes / 3, granule) - kSignalBytes;
  if (size_class == SizeClass::kSmall) return {false, 0, front, medium};
  return {false, front, inbox_bytes - front, medium};
}

void attach(Channels& channels, int port, int peer, const Link& link, SizeClass size_class) {
  const Share share = share_of(size_class, link.route->medium, link.size.collectives,
                               link.companion_size.collectives);
  const Transport& transport = share.on_companion ? *link.companion : *link.transport;
  channels.ports.inbox[port] = transport.inbox() + share.offset;
  channels.ports.outbox[port] = transport.outbox() + share.offset;
  channels.ports.rank[port] = static_cast<std::uint16_t>(peer);
  channels.flags[port] =
      share.medium == Medium::kGpuMemory && link.companion
          ? link.companion->flags(size_class == SizeClass::kLarge ? kSignalBytes : 0)
          : transport.flags(share.offset);
}

Channels channels_of(SizeClass size_class, const Assembly& assembly,
                     const std::vector<LinkInfo>& links) {
  const Neighbourhood& joined = assembly.neighbourhood;
  const bool on_rings = size_class == SizeClass::kLarge && !assembly.rings.empty();
  Channels channels{on_rings ? Neighbourhood::of_rings(joined.rank(), assembly.rings) : joined};
  channels.only_large = size_class == SizeClass::kLarge;
  channels.inbox_bytes =
      links.empty() ? assembly.choice.inbox_bytes(Medium::kGpuMemory, 0) : SIZE_MAX;
  for (const LinkInfo& info :
       links_on(on_rings ? std::span(assembly.rings) : std::span<const Ring>(), links)) {
    const Share share =
        share_of(size_class, info.medium(), info.size.collectives, info.companion_size.collectives);
    channels.inbox_bytes = std::min(channels.inbox_bytes, share.bytes);
    channels.medium = std::max(channels.medium, share.medium);
  }
  for (const Neighbour& neighbour : assembly.neighbours) {
    const int port = channels.neighbourhood.port_of(neighbour.peer.rank);
    if (port >= 0) attach(channels, port, neighbour.peer.rank, neighbour.link, size_class);
  }
  return channels;
}

Channels channels_of(const Subgroup& subgroup, const Assembly& assembly,
                     const std::vector<LinkInfo>& links) {
  Channels channels{subgroup.neighbourhood, {}, SIZE_MAX};
  const std::set<int> members(subgroup.members.begin(), subgroup.members.end());
  for (const LinkInfo& info : links) {
    if (info.staged_bytes == 0 || !members.contains(info.from) || !members.contains(info.to))
      continue;
    channels.inbox_bytes = std::min(channels.inbox_bytes, info.staged_bytes);
    channels.medium = std::max(channels.medium, info.medium());
  }
  for (int port = 0; port < subgroup.neighbourhood.ports(); ++port) {
    for (const Neighbour& neighbour : assembly.neighbours) {
      if (neighbour.peer.rank == subgroup.rank_at(port))
        attach(channels, port, neighbour.peer.rank, neighbour.staged, SizeClass::kAll);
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
    const Wire wire = std::array{kGpuWire, kHostWire, kRelayWire, kTcpWire}.at(info.medium_number);
    if (wire.bytes_per_us < cluster.inside.bytes_per_us) cluster.inside = wire;
  }
  return cluster;
}

Result<std::unique_ptr<Launcher>> make_launcher(const Assembly& assembly, const Channels& channels,
                                                KernelContext context) {
  const bool polls =
      assembly.choice.kind == ExecutorChoice::Kind::kFused && channels.medium < Medium::kRelay;
  return (polls ? make_fused_launcher : make_stream_launcher)(*assembly.gpu, channels,
                                                              assembly.choice.blocks, context);
}

}  // namespace

Result<std::unique_ptr<Executor>> make_executor(const Assembly& assembly,
                                                const std::vector<LinkInfo>& links) {
  const Neighbourhood& joined = assembly.neighbourhood;
  const bool separates_large =
      assembly.has_relay || (joined.rings() == 0 && !assembly.rings.empty());
  Schedule schedule{assembly.ranks(), separates_large};
  ByScope<std::optional<Channels>> channels;
  channels[Scope::kAll] =
      channels_of(separates_large ? SizeClass::kSmall : SizeClass::kAll, assembly, links);
  if (separates_large)
    channels[Scope::kAllForLarge] = channels_of(SizeClass::kLarge, assembly, links);
  for (const Subgroup& subgroup : subgroups_of(assembly.rank(), assembly.node_groups)) {
    channels[subgroup.scope] = channels_of(subgroup, assembly, links);
  }
  if (const std::optional<NodeGroups>& node_groups = assembly.node_groups) {
    schedule.cluster = cluster_of(assembly, links);
    schedule.node_group_ranks =
        static_cast<int>(node_groups->node_group_of(assembly.rank()).size());
    schedule.place = node_groups->place_of(assembly.rank());
  }

  if (!assembly.gpu) {
    const auto& all = assembly.rank_table.identities;
    const auto here = std::ranges::count(all, all[assembly.rank()].boot_id, &Identity::boot_id);
    CpuWait long_wait(assembly.host_status, assembly.ranks(),
                      [&assembly](int rank) { return assembly.monitor->check_peer(rank); });
    return make_cpu_executor(channels, schedule,
                             {std::move(long_wait), Spinner(static_cast<int>(here))});
  }
  const Gpu& gpu = *assembly.gpu;
  GW_ASSIGN(auto state, gpu.allocate_zeroed(sizeof(SharedState)));
  const KernelContext context{reinterpret_cast<SharedState*>(state.get()), assembly.host_status};
  ByScope<std::unique_ptr<Launcher>> of_scopes;
  FlushList flushes;
  for (const Scope scope : {Scope::kAll, Scope::kAllForLarge, Scope::kNodeGroup, Scope::kRail}) {
    if (!channels[scope]) continue;
    flushes.add_scope(scope, *channels[scope]);
    GW_ASSIGN(of_scopes[scope],
              make_launcher(assembly, *channels[scope],
                            {context.state, context.host_status, history_of(scope)}));
  }
  GW_ASSIGN(auto for_sendrecv,
            SendRecvLauncher::create(gpu, assembly.choice.polling_blocks, context));
  return make_gpu_executor(gpu, schedule,
                           {std::move(state), std::move(of_scopes), std::move(for_sendrecv),
                            std::move(flushes), assembly.host_status});
}

}  // namespace gangway
