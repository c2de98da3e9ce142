#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace gangway {

inline constexpr int kMaxRanks = 32768;

// A rank's collectives see it and the ranks it is joined to as ports, numbered in rank order.
inline constexpr int kMaxPorts = 8;
// Three cycles, each in both directions, which makes six peers.
inline constexpr int kMaxRings = 6;

// Every rank once, each sending to the next and the last to the first.
using Ring = std::vector<std::uint16_t>;

// In the tree, rank r's children are the next so many after r times so many. With its parent and
// its two neighbours in a ring, they fill a rank's ports.
inline constexpr int kTreeFanOut = kMaxPorts - 4;

Ring ring_in_rank_order(int ranks);
std::string ring_text(const Ring& ring);

// Whom one rank exchanges data with: everybody, or its neighbours in some rings.
class Neighbourhood {
 public:
  // This rank's place in one ring.
  struct Seat {
    int position = 0;
    int previous = 0;
    int next = 0;
    bool in_rank_order = true;
  };

  // At most kMaxPorts ranks.
  static Neighbourhood mesh(int rank, int ranks) { return {rank, ranks, {}}; }
  static Neighbourhood of_rings(int rank, std::span<const Ring> rings) {
    return {rank, static_cast<int>(rings.front().size()), rings};
  }

  // A mesh if the ranks fit one, and otherwise a ring in rank order.
  static Neighbourhood plain(int rank, int ranks);

  // Like plain(), but beyond a mesh it also has the neighbours in the tree.
  static Neighbourhood with_tree(int rank, int ranks);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  int ports() const { return ports_; }
  int peers() const { return ports_ - 1; }
  int own_port() const { return port_of(rank_); }
  int rank_at(int port) const { return members_[port]; }
  // -1 for a rank that is no neighbour.
  int port_of(int rank) const;

  // -1 for rank 0.
  int parent() const { return rank_ == 0 ? -1 : (rank_ - 1) / kTreeFanOut; }
  int first_child() const { return rank_ * kTreeFanOut + 1; }
  int past_last_child() const { return std::min(first_child() + kTreeFanOut, ranks_); }

  // 0 in a mesh.
  int rings() const { return static_cast<int>(seats_.size()); }
  const Seat& seat(int ring) const { return seats_[ring]; }
  int position_of(int rank, int ring) const { return positions_[ring * ranks_ + rank]; }
  // The rank at each position, ring after ring.
  std::span<const std::uint16_t> orders() const { return orders_; }

 private:
  Neighbourhood(int rank, int ranks, std::span<const Ring> rings, bool has_tree = false);

  int rank_;
  int ranks_;
  int ports_ = 0;
  std::array<int, kMaxPorts> members_{};
  std::vector<Seat> seats_;
  std::vector<std::uint16_t> orders_;
  std::vector<std::uint16_t> positions_;
};

}  // namespace gangway
