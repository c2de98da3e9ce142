#include "plan/mesh.h"

#include <bit>

namespace gangway {
namespace {

// In a mesh, port numbers are ranks.
class MeshWriter {
 public:
  MeshWriter(Plan& plan, const Neighbourhood& neighbourhood)
      : plan_(plan),
        rank_(neighbourhood.rank()),
        ranks_(neighbourhood.ranks()),
        self_(port_bit(rank_)),
        everyone_(static_cast<PortSet>((1U << ranks_) - 1)) {
    plan_.begin_phase();
  }

  void one_shot_all_reduce() {
    hop(0, self_, without(everyone_, self_), 0);
    hop(1, everyone_, self_, 0);
  }

  void all_reduce() {
    split_among(everyone_, 2);
    scatter();
    hop(1, everyone_, everyone_, own_part());
    gather(2);
  }

  void all_gather() {
    split_among(everyone_, 1);
    hop(0, self_, everyone_, own_part());
    gather(1);
  }

  void reduce_scatter() {
    split_among(everyone_, 1);
    scatter();
    hop(1, everyone_, self_, own_part());
  }

  void all_to_all() {
    split_among(everyone_, 1);
    scatter();
    hop(0, self_, self_, own_part());
    gather(1);
  }

  // The two halves of an all-reduce, in which the first `owners` ranks have a part each.
  void reduce_to_owners(int owners) {
    split_among(static_cast<PortSet>((1U << owners) - 1), 1);
    scatter();
    if (rank_ < owners) hop(1, everyone_, self_, own_part());
  }

  void gather_from_owners(int owners) {
    split_among(static_cast<PortSet>((1U << owners) - 1), 1);
    if (rank_ < owners) hop(0, self_, everyone_, own_part());
    gather(1);
  }

  void one_shot_broadcast(int root) {
    if (rank_ == root) {
      hop(0, self_, everyone_, 0);
    } else {
      hop(1, port_bit(root), self_, 0);
    }
  }

  // The root sends each byte once, and the others pass their parts among themselves.
  void broadcast(int root) {
    split_among(without(everyone_, port_bit(root)), 2);
    if (rank_ == root) {
      scatter(self_);
    } else {
      hop(1, port_bit(root), owners_, own_part());
      gather(2);
    }
  }

  void one_shot_reduce(int root) {
    if (rank_ == root) {
      hop(1, everyone_, self_, 0);
    } else {
      hop(0, self_, port_bit(root), 0);
    }
  }

  // The others reduce a part each, and the root receives each byte once.
  void reduce(int root) {
    split_among(without(everyone_, port_bit(root)), 2);
    scatter();
    if (rank_ == root) {
      gather(2);
    } else {
      hop(1, everyone_, port_bit(root), own_part());
    }
  }

 private:
  void split_among(PortSet owners, std::uint8_t hops) {
    owners_ = owners;
    plan_.parts = static_cast<std::uint16_t>(std::popcount(owners));
    plan_.sections = hops;
  }

  int part_of(int owner) const { return std::popcount(owners_ & (port_bit(owner) - 1U)); }
  int own_part() const { return part_of(rank_); }

  // Data that has made `lag` hops so far. Each hop has its own section of the slots.
  void hop(std::uint8_t lag, PortSet sources, PortSet destinations, int part) {
    plan_.add({.sources = sources,
               .destinations = destinations,
               .part = static_cast<std::uint16_t>(part),
               .lag = lag,
               .from_section = static_cast<std::uint8_t>(lag == 0 ? 0 : lag - 1),
               .to_section = lag,
               .completes = sources == everyone_});
  }

  // Each rank starts with the one after it, so that they do not all turn to the same peer at once.
  template <class Visit>
  void for_other_owners(Visit visit) const {
    for (int distance = 1; distance < ranks_; ++distance) {
      const int owner = (rank_ + distance) % ranks_;
      if (contains(owners_, owner)) visit(owner);
    }
  }

  void scatter(PortSet also_to = 0) {
    for_other_owners([&](int owner) { hop(0, self_, port_bit(owner) | also_to, part_of(owner)); });
  }

  void gather(std::uint8_t lag) {
    for_other_owners([&](int owner) { hop(lag, port_bit(owner), self_, part_of(owner)); });
  }

  Plan& plan_;
  int rank_;
  int ranks_;
  PortSet self_;
  PortSet everyone_;
  PortSet owners_ = 0;
};

}  // namespace

void write_mesh_plan(Plan& plan, const Collective& collective, const Neighbourhood& neighbourhood,
                     Algorithm algorithm, int owners) {
  MeshWriter writer(plan, neighbourhood);
  if (algorithm == Algorithm::kReduceToOwners) return writer.reduce_to_owners(owners);
  if (algorithm == Algorithm::kGatherFromOwners) return writer.gather_from_owners(owners);
  const bool one_shot = algorithm == Algorithm::kOneShot;
  const bool straight = one_shot || neighbourhood.ranks() == 2;  // No third rank could help.
  const int root = collective.root;
  switch (collective.kind) {
    case Collective::Kind::kAllReduce:
      return one_shot ? writer.one_shot_all_reduce() : writer.all_reduce();
    case Collective::Kind::kAllGather: return writer.all_gather();
    case Collective::Kind::kReduceScatter: return writer.reduce_scatter();
    case Collective::Kind::kBroadcast:
      return straight ? writer.one_shot_broadcast(root) : writer.broadcast(root);
    case Collective::Kind::kReduce:
      return straight ? writer.one_shot_reduce(root) : writer.reduce(root);
    case Collective::Kind::kAllToAll: return writer.all_to_all();
    default: return;
  }
}

}  // namespace gangway
