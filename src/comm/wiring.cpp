#include "comm/wiring.h"

#include <map>

#include "route/relay/introduction.h"
#include "topology/ring_search.h"

namespace gangway {
namespace {

// With fewer, a ring has every pair on it.
constexpr int kFewestRanksForRings = 4;
// The search keeps a table of all pairs.
constexpr int kMostSearchedRanks = 1024;
constexpr int kMostRingsTried = 3;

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
    if (ranks_ >= kFewestRanksForRings && !all_hops_alike(ranks_, hops())) {
      assembly_.rings = find_rings(ranks_, hops());
    }
    return {};
  }

  // Pairs that were not tried are taken at the hardware's word, and a ring that then gets some slow
  // routes makes way for one that avoids them.
  Status wire_ring() {
    const bool searches = Topology::needs_views(known_.identities) && ranks_ <= kMostSearchedRanks;
    for (int tried = 0; tried < kMostRingsTried; ++tried) {
      std::vector<Ring> rings =
          searches ? find_rings(ranks_, hops(), 1) : std::vector<Ring>{ring_in_rank_order(ranks_)};
      if (rings == assembly_.rings) break;
      assembly_.neighbourhood = Neighbourhood::of_rings(rank_, rings);
      assembly_.rings = std::move(rings);
      GW_TRY(join_neighbourhood());
      // If no pair did better than host memory, others are unlikely to.
      if (std::ranges::count(edges_, Medium::kHostMemory, &Edge::medium) == ranks_) break;
    }
    return {};
  }

  Hops hops() const {
    return [this](int a, int b) {
      const auto won = media_.find(std::minmax(a, b));
      const bool through_host = won != media_.end() && won->second == Medium::kHostMemory;
      const Path path = known_.topology.path(a, b);
      const bool own_links = !through_host && path.kind == Path::Kind::kNvlink;
      return Hop{path.speed(through_host), own_links ? path.links : 0};
    };
  }

  Status join_neighbourhood() {
    GW_TRY(connect());
    // All ranks take their pairs in one global order, in which pairs of equal key are disjoint.
    std::vector<Neighbour*> order;
    for (Neighbour& neighbour : assembly_.neighbours) order.push_back(&neighbour);
    std::ranges::sort(order, {}, [&](const Neighbour* next) { return next->peer.rank ^ rank_; });
    std::vector<Edge> own;
    for (Neighbour* neighbour : order) {
      if (!neighbour->link.method) GW_TRY(join(*neighbour));
      if (neighbour->peer.rank > rank_) own.push_back(edge_to(*neighbour));
    }

    GW_ASSIGN(const auto by_rank, known_.session.all_gather(own));
    edges_.clear();
    for (const auto& edges : by_rank) edges_.insert(edges_.end(), edges.begin(), edges.end());
    for (const Edge& edge : edges_) media_[{edge.from, edge.to}] = edge.medium();
    return {};
  }

  // A pair connects only once, since a call left over from before could be taken for a new one.
  Status connect() {
    const Neighbourhood& wanted = assembly_.neighbourhood;
    for (Neighbour& neighbour : std::exchange(assembly_.neighbours, {})) {
      if (wanted.port_of(neighbour.peer.rank) < 0) neighbour.link = {};
      connected_.emplace(neighbour.peer.rank, std::move(neighbour));
    }
    std::vector<int> strangers;
    for (int port = 0; port < wanted.ports(); ++port) {
      const int rank = wanted.rank_at(port);
      if (rank != rank_ && !connected_.contains(rank)) strangers.push_back(rank);
    }
    GW_ASSIGN(auto peers,
              connect_peers(known_.session, known_.acceptor, rank_, strangers, known_.endpoints));
    for (Peer& peer : peers) {
      Neighbour& neighbour = connected_[peer.rank];
      neighbour.peer = std::move(peer);
    }
    for (int port = 0; port < wanted.ports(); ++port) {
      if (auto entry = connected_.extract(wanted.rank_at(port))) {
        assembly_.neighbours.push_back(std::move(entry.mapped()));
      }
    }
    return {};
  }

  Status join(Neighbour& neighbour) const {
    Peer& peer = neighbour.peer;
    const Pair pair{rank_,
                    known_.identities[rank_],
                    peer,
                    known_.identities[peer.rank],
                    assembly_.gpu ? &*assembly_.gpu : nullptr,
                    known_.probe_time};
    if (!peer.connection.carries_descriptors() && may_share_machine(pair.self, pair.other)) {
      GW_TRY(introduce_through_broker(rank_, peer, known_.probe_time, known_.session.deadline()));
    }
    GW_ASSIGN(neighbour.link,
              negotiate(pair, {all_routes(), known_.required_routes, assembly_.choice,
                               assembly_.neighbourhood.peers(), known_.session.deadline()}));
    if (assembly_.gpu) neighbour.path = known_.topology.path(rank_, peer.rank).name();
    return {};
  }

  Edge edge_to(const Neighbour& neighbour) const {
    const Link& link = neighbour.link;
    return {rank_,
            neighbour.peer.rank,
            static_cast<std::uint8_t>(link.route->medium),
            link.inbox_bytes,
            link.companion_bytes,
            link.is_slower_than_need_be() ? link.describe(rank_, neighbour.peer.rank) : ""};
  }

  const Acquaintance& known_;
  Assembly& assembly_;
  const int rank_ = assembly_.neighbourhood.rank();
  const int ranks_ = assembly_.neighbourhood.ranks();
  std::map<int, Neighbour> connected_;           // And not on the present ring.
  std::map<std::pair<int, int>, Medium> media_;  // Of all pairs that were ever joined.
  std::vector<Edge> edges_;
};

}  // namespace

Result<std::vector<Edge>> wire_up(const Acquaintance& acquaintance, Assembly& assembly) {
  return Wiring(acquaintance, assembly).run();
}

}  // namespace gangway
