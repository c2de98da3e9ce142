#pragma once

#include <array>
#include <cstdint>

namespace gangway {

inline constexpr int kMaxRanks = 32768;

// A rank's collectives see it and the ranks it is joined to as ports, numbered in rank order.
inline constexpr int kMaxPorts = 8;

class Neighbourhood {
 public:
  enum class Form : std::uint8_t {
    kMesh,  // Every rank is joined to every other. At most kMaxPorts ranks.
    kRing,  // Every rank is joined to the one before and the one after.
  };

  Neighbourhood(int rank, int ranks, Form form);
  Neighbourhood(int rank, int ranks)
      : Neighbourhood(rank, ranks, ranks <= kMaxPorts ? Form::kMesh : Form::kRing) {}

  Form form() const { return form_; }
  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  int previous() const { return (rank_ + ranks_ - 1) % ranks_; }
  int next() const { return (rank_ + 1) % ranks_; }

  int ports() const { return ports_; }
  int peers() const { return ports_ - 1; }
  int own_port() const { return port_of(rank_); }
  int rank_at(int port) const { return members_[port]; }
  // -1 for a rank that is no neighbour.
  int port_of(int rank) const;

 private:
  Form form_;
  int rank_;
  int ranks_;
  int ports_ = 0;
  std::array<int, kMaxPorts> members_{};
};

}  // namespace gangway
