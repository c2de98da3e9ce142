#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "execute/executor.h"

namespace gangway {

// What every rank is told of one link.
struct Edge {
  int from = 0;
  int to = 0;
  std::uint8_t medium_number = 0;
  std::uint64_t inbox_bytes = 0;
  std::uint64_t companion_bytes = 0;
  std::string complaint{};  // If the pair is slower than it need be.

  static auto fields(auto& self) {
    return std::tie(self.from, self.to, self.medium_number, self.inbox_bytes, self.companion_bytes,
                    self.complaint);
  }

  Medium medium() const { return static_cast<Medium>(medium_number); }
};

// Those that large messages cross.
inline std::vector<Edge> edges_on(std::span<const Ring> rings, std::vector<Edge> edges) {
  // Beyond a mesh only ring neighbours are joined.
  if (rings.empty() || std::ssize(rings.front()) > kMaxPorts) return edges;
  std::erase_if(edges, [&](const Edge& edge) {
    return Neighbourhood::of_rings(edge.from, rings).port_of(edge.to) < 0;
  });
  return edges;
}

}  // namespace gangway
