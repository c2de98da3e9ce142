#include "topology/topology.h"

#include <algorithm>

#include "topology/merge.h"

namespace gangway {

bool Topology::needs_views(std::span<const Identity> ranks) {
  return std::ranges::any_of(
      ranks, [&](const Identity& rank) { return rank.gpu && !same_gpu(rank, ranks.front()); });
}

Topology::Topology(std::span<const Identity> ranks, std::span<const Machine> views) {
  std::map<std::string, std::vector<Machine>> views_by_machine;
  for (std::size_t rank = 0; rank < views.size(); ++rank) {
    views_by_machine[ranks[rank].boot_id].push_back(views[rank]);
  }
  for (const auto& [boot_id, its_views] : views_by_machine) machines_[boot_id] = merge(its_views);
  for (const Identity& rank : ranks.first(views.size())) {
    const Machine& machine = machines_[rank.boot_id];
    seats_.push_back({&machine, rank.gpu ? machine.gpu_at(rank.gpu->bus_id) : nullptr});
  }
}

Path Topology::path(int from_rank, int to_rank) const {
  if (seats_.empty()) return {Path::Kind::kSameGpu};
  const Seat& from = seats_[from_rank];
  const Seat& to = seats_[to_rank];
  if (from.machine != to.machine) return {Path::Kind::kNetwork};
  return from.gpu != nullptr && to.gpu != nullptr ? path_between(*from.gpu, *to.gpu) : Path{};
}

}  // namespace gangway
