#include "comm/wiring.h"

#include <map>
#include <set>

#include "comm/teams.h"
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
  const Roster& roster = assembly.roster;
  return {assembly.rank(),
          roster.identities[assembly.rank()],
          peer,
          roster.identities[peer.rank],
          assembly.gpu ? &*assembly.gpu : nullptr,
          roster.probe_time,
          &roster.endpoints[peer.rank],
          &roster.key,
          &assembly.loop->pauses(),
          deadline};
}

class Wiring {
 public:
  Wiring(const Acquaintance& known, Assembly& assembly) : known_(known), assembly_(assembly) {}

  Result<std::vector<Edge>> run() {
    GW_TRY(ranks_ <= kMaxPorts ? wire_mesh() : wire_ring());
    assembly_.has_relay = std::ranges::count(edges_, Medium::kRelay, &Edge::medium) > 0;
    return std::move(edges_);
  }

 private:
  // All pairs are tried, so the search knows every route.
  Status wire_mesh() {
    GW_TRY(join_neighbourhood());
    if (require_all_joined(edges_) && ranks_ >= kFewestRanksForRings &&
        !all_hops_alike(ranks_, hops())) {
      assembly_.rings = find_rings(ranks_, hops());
    }
    return {};
  }

  // Pairs that were not tried are taken at the hardware's word, and a ring that then gets some slow
  // routes makes way for one that avoids them.
  Status wire_ring() {
    // Across machines the network is the slowest hop, however the ring runs within each.
    const Islands& islands = known_.islands;
    const bool searches = islands.machines() == 1 &&
                          Topology::needs_views(assembly_.roster.identities) &&
                          ranks_ <= kMostSearchedRanks;
    for (int tried = 0; tried < kMostRingsTried; ++tried) {
      std::vector<Ring> rings =
          searches ? find_rings(ranks_, hops(), 1) : std::vector<Ring>{islands.ring()};
      if (rings == assembly_.rings) break;
      assembly_.neighbourhood = Neighbourhood::of_rings(rank_, rings);
      assembly_.rings = std::move(rings);
      GW_TRY(join_neighbourhood());
      if (!require_all_joined(edges_)) break;
      // If no pair did better than host memory, others are unlikely to.
      if (std::ranges::count(edges_, Medium::kHostMemory, &Edge::medium) == ranks_) break;
    }
    return {};
  }

  Hops hops() const {
    return [this](int a, int b) {
      const auto won = media_.find(std::minmax(a, b));
      const Medium medium = won == media_.end() ? Medium::kGpuMemory : won->second;
      const Path path =
          medium == Medium::kNetwork ? Path{Path::Kind::kNetwork} : known_.topology.path(a, b);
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
    std::vector<Edge> own;
    for (Neighbour* neighbour : order) {
      const int peer = neighbour->peer.rank;
      const Status joined = neighbour->link.method ? Status() : join(*neighbour);
      if (!joined && joined.error().cause != &cause::kNoRoute) return fail(joined.error());
      if (peer < rank_) continue;
      own.push_back(
          joined ? edge_to(*neighbour)
                 : Edge{.from = rank_, .to = peer, .failure = SentError::from(joined.error())});
    }

    GW_ASSIGN(const auto by_rank, known_.session.all_gather(own));
    edges_.clear();
    for (const auto& edges : by_rank) edges_.insert(edges_.end(), edges.begin(), edges.end());
    for (const Edge& edge : edges_) media_[{edge.from, edge.to}] = edge.medium();
    return {};
  }

  // A pair connects only once, since a call left over from before could be taken for a new one.
  Status connect() {
    std::set<int> wanted = teammates_;
    for (int port = 0; port < assembly_.neighbourhood.ports(); ++port)
      wanted.insert(assembly_.neighbourhood.rank_at(port));
    wanted.erase(rank_);
    for (Neighbour& neighbour : std::exchange(assembly_.neighbours, {})) {
      if (!wanted.contains(neighbour.peer.rank)) neighbour.link = {};
      connected_.emplace(neighbour.peer.rank, std::move(neighbour));
    }
    std::vector<int> strangers;
    for (const int rank : wanted) {
      if (!connected_.contains(rank)) strangers.push_back(rank);
    }
    GW_ASSIGN(auto peers, connect_peers(known_.session, known_.acceptor, rank_, strangers,
                                        assembly_.roster.endpoints, assembly_.loop->pauses()));
    for (Peer& peer : peers) {
      peer.connection.limit_silence(assembly_.roster.silence);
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
    const int sharers = assembly_.islands ? kSharersWithStages : assembly_.neighbourhood.peers();
    const bool for_all = assembly_.neighbourhood.port_of(peer) >= 0;
    GW_ASSIGN(neighbour.link, make_link(assembly_, neighbour.peer, for_all ? sharers : 0,
                                        known_.session.deadline()));
    if (assembly_.gpu) neighbour.path = known_.topology.path(rank_, peer).name();
    if (!teammates_.contains(peer)) return {};
    GW_ASSIGN(neighbour.staged,
              negotiate(pair_of(assembly_, neighbour.peer, known_.session.deadline()),
                        {all_routes(),
                         {neighbour.link.route->name},
                         assembly_.choice,
                         sharers,
                         ranks_,
                         /*has_pipes=*/false}));
    return {};
  }

  std::set<int> find_teammates() const {
    std::set<int> found;
    for (const Squad& squad : squads_of(rank_, assembly_.islands)) {
      for (int port = 0; port < squad.neighbourhood.ports(); ++port)
        found.insert(squad.rank_at(port));
    }
    return found;
  }

  Edge edge_to(const Neighbour& neighbour) const {
    const Link& link = neighbour.link;
    Edge edge{rank_,
              neighbour.peer.rank,
              static_cast<std::uint8_t>(link.route->medium),
              link.size,
              link.companion_size,
              link.route->name,
              link.method->needs_open_gpus(),
              link.is_slower_than_need_be() ? link.describe(rank_, neighbour.peer.rank) : ""};
    edge.staged_bytes = neighbour.staged.size.collectives;
    edge.over_rdma = link.method->name() == kOverRdma;
    for (const auto& [route, cause, detail] : link.refusals) {
      if (known_.wants_refusals) edge.refusals.push_back({route, std::string(cause->id), detail});
    }
    return edge;
  }

  const Acquaintance& known_;
  Assembly& assembly_;
  const int rank_ = assembly_.neighbourhood.rank();
  const int ranks_ = assembly_.neighbourhood.ranks();
  const std::set<int> teammates_ = find_teammates();
  std::map<int, Neighbour> connected_;           // And not on the present ring.
  std::map<std::pair<int, int>, Medium> media_;  // Of all pairs that were ever joined.
  std::vector<Edge> edges_;
};

}  // namespace

Status keep_watch_on(Neighbour& neighbour, Assembly& assembly, Deadline deadline) {
  const int rank = neighbour.peer.rank;
  for (const Link* link : {&neighbour.link, &neighbour.staged}) {
    if (Proxy* proxy = link->method ? link->method->proxy() : nullptr) {
      assembly.monitor->add_proxy(rank, *proxy);
    }
  }
  assembly.monitor->add_peer(rank);
  return assembly.control->adopt(rank, std::move(neighbour.peer.connection), deadline);
}

Result<Link> make_link(const Assembly& assembly, Peer& peer, int collective_peers,
                       Deadline deadline) {
  const Roster& roster = assembly.roster;
  const Pair pair = pair_of(assembly, peer, deadline);
  if (!peer.connection.carries_descriptors() && may_share_machine(pair.self, pair.other)) {
    GW_TRY(introduce_through_broker(pair, peer));
  }
  return negotiate(pair, {all_routes(), roster.required_routes, assembly.choice, collective_peers,
                          assembly.ranks()});
}

Result<std::vector<Edge>> wire_up(const Acquaintance& acquaintance, Assembly& assembly) {
  return Wiring(acquaintance, assembly).run();
}

}  // namespace gangway
