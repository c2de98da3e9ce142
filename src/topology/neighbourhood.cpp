#include "topology/neighbourhood.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"

namespace gangway {

Ring ring_in_rank_order(int ranks) {
  Ring ring(ranks);
  std::iota(ring.begin(), ring.end(), 0);
  return ring;
}

std::string ring_text(const Ring& ring) {
  std::string ranks;
  for (const int rank : ring) ranks += text("{}{}", ranks.empty() ? "" : " ", rank);
  return ranks;
}

Neighbourhood Neighbourhood::plain(int rank, int ranks) {
  return ranks <= kMaxPorts ? mesh(rank, ranks)
                            : of_rings(rank, std::array{ring_in_rank_order(ranks)});
}

Neighbourhood Neighbourhood::with_tree(int rank, int ranks) {
  if (ranks <= kMaxPorts) return mesh(rank, ranks);
  return {rank, ranks, std::array{ring_in_rank_order(ranks)}, /*has_tree=*/true};
}

Neighbourhood::Neighbourhood(int rank, int ranks, std::span<const Ring> rings, bool has_tree)
    : rank_(rank), ranks_(ranks) {
  std::set<int> members{rank};
  for (int other = 0; rings.empty() && other < ranks; ++other) members.insert(other);
  if (has_tree && parent() >= 0) members.insert(parent());
  for (int child = first_child(); has_tree && child < past_last_child(); ++child)
    members.insert(child);
  for (const Ring& ring : rings) {
    const std::size_t first = orders_.size();
    orders_.insert(orders_.end(), ring.begin(), ring.end());
    positions_.resize(orders_.size());
    for (int position = 0; position < ranks; ++position) {
      positions_[first + ring[position]] = static_cast<std::uint16_t>(position);
    }
    const int position = positions_[first + rank];
    seats_.push_back({position, ring[(position + ranks - 1) % ranks], ring[(position + 1) % ranks],
                      std::ranges::is_sorted(ring)});
    members.insert({seats_.back().previous, seats_.back().next});
  }
  for (const int member : members) members_.at(ports_++) = member;
}

int Neighbourhood::port_of(int rank) const {
  for (int port = 0; port < ports_; ++port) {
    if (members_[port] == rank) return port;
  }
  return -1;
}

}  // namespace gangway
