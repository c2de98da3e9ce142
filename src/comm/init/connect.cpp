#include "comm/init/connect.h"

#include <map>
#include <set>

#include "comm/budget.h"
#include "comm/init/subgroups.h"
#include "route/net/net.h"
#include "route/relay/introduction.h"
#include "topology/ring_search.h"

namespace gangway {
namespace {

// With fewer, a ring has every pair on it.
constexpr int kFewestRanksForRings = 4;
// The search keeps a table of all pairs.
constexpr int kMostSearchedRanks = 1024;
constexpr int kMostRingsTried = 3;
constexpr int kSharersWithStages = 2 * (kMaxPorts - 1);

Pair pair_of(const Assembly& assembly, const Peer& peer, Deadline deadline) {
  const RankTable& rank_table = assembly.rank_table;
  return {assembly.rank(),
          rank_table.identities[assembly.rank()],
          peer,
          rank_table.identities[peer.rank],
          assembly.gpu ? &*assembly.gpu : nullptr,
          rank_table.probe_time,
          &rank_table.endpoints[peer.rank],
          &rank_table.key,
          &assembly.loop->pauses(),
          deadline};
}

class RankConnector {
 public:
  RankConnector(const ConnectContext& known, Assembly& assembly)
      : context_(known), assembly_(assembly) {}

  Result<std::vector<LinkInfo>> run() {
    GW_TRY(ranks_ <= kMaxPorts ? connect_mesh() : connect_ring());
    assembly_.has_relay =
        std::ranges::any_of(links_, &LinkLayout::has_small_message_channel, &LinkInfo::layout);
    return std::move(links_);
  }

 private:
  // All pairs are tried, so the search knows every route.
  Status connect_mesh() {
    GW_TRY(join_neighbourhood());
    if (require_all_joined(links_) && ranks_ >= kFewestRanksForRings &&
        !all_hops_alike(ranks_, hops())) {
      assembly_.rings = find_rings(ranks_, hops());
    }
    return {};
  }

  // Pairs that were not tried are taken at the hardware's word, and a ring that then gets some slow
  // routes makes way for one that avoids them.
  Status connect_ring() {
    // Across machines the network is the slowest hop, however the ring runs within each.
    const NodeGroups& node_groups = context_.node_groups;
    const bool searches = node_groups.machines() == 1 &&
                          Topology::needs_views(assembly_.rank_table.identities) &&
                          ranks_ <= kMostSearchedRanks;
    for (int tried = 0; tried < kMostRingsTried; ++tried) {
      std::vector<Ring> rings =
          searches ? find_rings(ranks_, hops(), 1) : std::vector<Ring>{node_groups.ring()};
      if (rings == assembly_.rings) break;
      assembly_.neighbourhood = Neighbourhood::of_rings(rank_, rings);
      assembly_.rings = std::move(rings);
      GW_TRY(join_neighbourhood());
      if (!require_all_joined(links_)) break;
      // If no pair did better than host memory, others are unlikely to.
      if (std::ranges::count(links_, Medium::kHostMemory, &LinkInfo::medium) == ranks_) break;
    }
    return {};
  }

  Hops hops() const {
    return [this](int a, int b) {
      const auto won = media_.find(std::minmax(a, b));
      const Medium medium = won == media_.end() ? Medium::kGpuMemory : won->second;
      const Path path =
          medium == Medium::kNetwork ? Path{Path::Kind::kNetwork} : context_.topology.path(a, b);
      return Hop::over(path, medium == Medium::kHostMemory);
    };
  }

  Status join_neighbourhood() {
    GW_TRY(connect());
    // All ranks take their pairs in one global order, in which pairs of equal key are disjoint.
    std::vector<Neighbour*> order;
    order.reserve(assembly_.neighbours.size());
    for (Neighbour& neighbour : assembly_.neighbours) order.push_back(&neighbour);
    std::ranges::sort(order, {}, [&](const Neighbour* next) { return next->peer.rank ^ rank_; });
    std::vector<LinkInfo> own;
    for (Neighbour* neighbour : order) {
      const int peer = neighbour->peer.rank;
      const Status joined = neighbour->link.transport ? Status() : join(*neighbour);
      if (!joined && joined.error().cause != &cause::kNoRoute) return fail(joined.error());
      if (peer < rank_) continue;
      own.push_back(
          joined ? info_of(*neighbour)
                 : LinkInfo{.from = rank_, .to = peer, .failure = SentError::from(joined.error())});
    }

    GW_ASSIGN(const auto by_rank, context_.session.all_gather(own));
    links_.clear();
    for (const auto& links : by_rank) links_.insert(links_.end(), links.begin(), links.end());
    for (const LinkInfo& info : links_) media_[{info.from, info.to}] = info.medium();
    return {};
  }

  // A pair connects only once, since a call left over from before could be taken for a new one.
  Status connect() {
    std::set<int> wanted = subgroup_peers_;
    for (int port = 0; port < assembly_.neighbourhood.ports(); ++port)
      wanted.insert(assembly_.neighbourhood.rank_at(port));
    wanted.erase(rank_);
    for (Neighbour& neighbour : std::exchange(assembly_.neighbours, {})) {
      if (!wanted.contains(neighbour.peer.rank)) neighbour.link = {};
      connected_.emplace(neighbour.peer.rank, std::move(neighbour));
    }
    std::vector<int> unconnected_peers;
    for (const int rank : wanted) {
      if (!connected_.contains(rank)) unconnected_peers.push_back(rank);
    }
    GW_ASSIGN(auto peers,
              connect_peers(context_.session, context_.acceptor, rank_, unconnected_peers,
                            assembly_.rank_table.endpoints, assembly_.loop->pauses()));
    for (Peer& peer : peers) {
      peer.connection.limit_silence(assembly_.rank_table.silence);
      Neighbour& neighbour = connected_[peer.rank];
      neighbour.peer = std::move(peer);
    }
    for (const int rank : wanted)
      assembly_.neighbours.push_back(std::move(connected_.extract(rank).mapped()));
    return {};
  }

  Status join(Neighbour& neighbour) const {
    const int peer = neighbour.peer.rank;
    // With stages, the budget is shared with their links.
    const int sharers =
        assembly_.node_groups ? kSharersWithStages : assembly_.neighbourhood.peers();
    const bool for_all = assembly_.neighbourhood.port_of(peer) >= 0;
    GW_ASSIGN(neighbour.link, make_link(assembly_, neighbour.peer, for_all ? sharers : 0,
                                        context_.session.deadline()));
    if (assembly_.gpu) neighbour.path = context_.topology.path(rank_, peer).name();
    if (!subgroup_peers_.contains(peer)) return {};
    LinkRequest request = link_request(assembly_.choice, ranks_, sharers, /*has_fifo=*/false);
    request.required = {neighbour.link.route->name};
    GW_ASSIGN(neighbour.hierarchical_link,
              negotiate(pair_of(assembly_, neighbour.peer, context_.session.deadline()), request));
    return {};
  }

  std::set<int> find_subgroup_peers() const {
    std::set<int> found;
    for (const Subgroup& subgroup : subgroups_of(rank_, assembly_.node_groups)) {
      for (int port = 0; port < subgroup.neighbourhood.ports(); ++port)
        found.insert(subgroup.rank_at(port));
    }
    return found;
  }

  LinkInfo info_of(const Neighbour& neighbour) const {
    const Link& link = neighbour.link;
    LinkInfo info{rank_,
                  neighbour.peer.rank,
                  link.layout,
                  link.route->name,
                  link.transport->needs_open_gpus(),
                  link.is_slower_than_need_be() ? link.describe(rank_, neighbour.peer.rank) : ""};
    info.hierarchical_bytes = neighbour.hierarchical_link.layout.main.collectives;
    info.over_rdma = link.transport->name() == kOverRdma;
    for (const auto& [route, cause, detail] : link.refusals) {
      if (context_.wants_refusals) info.refusals.push_back({route, std::string(cause->id), detail});
    }
    return info;
  }

  const ConnectContext& context_;
  Assembly& assembly_;
  const int rank_ = assembly_.neighbourhood.rank();
  const int ranks_ = assembly_.neighbourhood.ranks();
  const std::set<int> subgroup_peers_ = find_subgroup_peers();
  std::map<int, Neighbour> connected_;           // And not on the present ring.
  std::map<std::pair<int, int>, Medium> media_;  // Of all pairs that were ever joined.
  std::vector<LinkInfo> links_;
};

}  // namespace

Status monitor_link(Neighbour& neighbour, Assembly& assembly, Deadline deadline) {
  const int rank = neighbour.peer.rank;
  for (const Link* link : {&neighbour.link, &neighbour.hierarchical_link}) {
    if (Proxy* proxy = link->transport ? link->transport->proxy() : nullptr) {
      assembly.monitor->add_proxy(rank, *proxy);
    }
  }
  assembly.monitor->add_peer(rank);
  return assembly.control->adopt(rank, std::move(neighbour.peer.connection), deadline);
}

Result<Link> make_link(const Assembly& assembly, Peer& peer, int collective_peers,
                       Deadline deadline) {
  const RankTable& rank_table = assembly.rank_table;
  const Pair pair = pair_of(assembly, peer, deadline);
  if (!peer.connection.carries_descriptors() && may_share_machine(pair.self, pair.other)) {
    GW_TRY(introduce_through_broker(pair, peer));
  }
  LinkRequest request = link_request(assembly.choice, assembly.ranks(), collective_peers);
  request.required = rank_table.required_routes;
  return negotiate(pair, request);
}

Result<std::vector<LinkInfo>> connect_ranks(const ConnectContext& context, Assembly& assembly) {
  return RankConnector(context, assembly).run();
}

}  // namespace gangway
