#include "comm/tiers.h"

#include "cuda/virtual_memory.h"
#include "execute/cpu/executor.h"
#include "execute/fused/launcher.h"
#include "execute/stream/launcher.h"

namespace gangway {
namespace {

enum class Tier { kAll, kSmall, kLarge };

// The part of one link's memory that a tier uses.
struct Share {
  bool on_companion;
  std::size_t offset;
  std::size_t bytes;
  Medium medium;
};

Share share_of(Tier tier, Medium medium, std::size_t inbox_bytes, std::size_t companion_bytes) {
  if (medium == Medium::kRelay && tier == Tier::kSmall) {
    return {true, 0, companion_bytes, Medium::kHostMemory};
  }
  if (medium == Medium::kRelay || tier == Tier::kAll) return {false, 0, inbox_bytes, medium};
  // About a third, less the signals of the rest, whose slots can then be powers of two.
  const std::size_t front = round_up(inbox_bytes / 3, cuda::kAllocationGranule) - kSignalBytes;
  if (tier == Tier::kSmall) return {false, 0, front, medium};
  return {false, front, inbox_bytes - front, medium};
}

Channels channels_of(Tier tier, const Assembly& assembly, const std::vector<Edge>& edges) {
  const Neighbourhood& joined = assembly.neighbourhood;
  const bool on_rings = tier == Tier::kLarge && !assembly.rings.empty();
  Channels channels{on_rings ? Neighbourhood::of_rings(joined.rank(), assembly.rings) : joined};
  channels.only_large = tier == Tier::kLarge;
  channels.inbox_bytes =
      edges.empty() ? assembly.choice.inbox_bytes(Medium::kGpuMemory, 0) : SIZE_MAX;
  for (const Edge& edge : on_rings ? edges_on(assembly.rings, edges) : edges) {
    const Share share =
        share_of(tier, edge.medium(), edge.size.collectives, edge.companion_size.collectives);
    channels.inbox_bytes = std::min(channels.inbox_bytes, share.bytes);
    channels.medium = std::max(channels.medium, share.medium);
  }
  for (const Neighbour& neighbour : assembly.neighbours) {
    const int port = channels.neighbourhood.port_of(neighbour.peer.rank);
    if (port < 0) continue;
    const Link& link = neighbour.link;
    const Share share =
        share_of(tier, link.route->medium, link.size.collectives, link.companion_size.collectives);
    const Method& method = share.on_companion ? *link.companion : *link.method;
    channels.ports.inbox[port] = method.inbox() + share.offset;
    channels.ports.outbox[port] = method.outbox() + share.offset;
    channels.ports.rank[port] = static_cast<std::uint16_t>(neighbour.peer.rank);
    channels.flags[port] = share.medium == Medium::kGpuMemory && link.companion
                               ? link.companion->flags(tier == Tier::kLarge ? kSignalBytes : 0)
                               : method.flags(share.offset);
  }
  return channels;
}

Result<std::unique_ptr<Launcher>> make_launcher(const Assembly& assembly, const Channels& channels,
                                                Oversight oversight) {
  const bool polls =
      assembly.choice.kind == ExecutorChoice::Kind::kFused && channels.medium != Medium::kRelay;
  return (polls ? make_fused_launcher : make_stream_launcher)(*assembly.gpu, channels,
                                                              assembly.choice.blocks, oversight);
}

}  // namespace

Result<std::unique_ptr<Executor>> make_executor(const Assembly& assembly,
                                                const std::vector<Edge>& edges) {
  if (!assembly.gpu) {
    return make_cpu_executor(channels_of(Tier::kAll, assembly, edges), assembly.board,
                             [&assembly](int rank) { return assembly.watch->check_peer(rank); });
  }
  const Neighbourhood& joined = assembly.neighbourhood;
  const bool two_tiers = assembly.has_relay || (joined.rings() == 0 && !assembly.rings.empty());
  const Gpu& gpu = *assembly.gpu;
  GW_ASSIGN(auto state, gpu.allocate_zeroed(sizeof(SharedState)));
  const Oversight oversight{reinterpret_cast<SharedState*>(state.get()), assembly.board};
  const auto launcher_of = [&](Tier tier) {
    return make_launcher(assembly, channels_of(tier, assembly, edges), oversight);
  };
  GW_ASSIGN(auto usual, launcher_of(two_tiers ? Tier::kSmall : Tier::kAll));
  GW_ASSIGN(auto for_large, two_tiers ? launcher_of(Tier::kLarge) : nullptr);
  GW_ASSIGN(auto for_exchanges,
            ExchangeLauncher::create(gpu, assembly.choice.polling_blocks, oversight));
  return make_gpu_executor(
      gpu, joined.ranks(),
      {std::move(state), std::move(usual), std::move(for_large), std::move(for_exchanges)});
}

}  // namespace gangway
