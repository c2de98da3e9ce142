#pragma once

#include "execute/schedule.h"
#include "topology/islands.h"

namespace gangway {

// One rank's view of the island or the counterparts that it belongs to.
struct Squad {
  Team team;
  std::vector<int> members;  // The communicator's ranks, in the team's order.
  Neighbourhood neighbourhood;

  int rank_at(int port) const { return members[neighbourhood.rank_at(port)]; }
};

// Nothing where one plan over all ranks is as good: on one machine, or a few with a rank each.
inline std::optional<Islands> islands_worth_having(Islands islands) {
  if (islands.machines() == 1 || (islands.largest() == 1 && islands.count() <= kMaxPorts))
    return std::nullopt;
  return islands;
}

inline std::vector<Squad> squads_of(int rank, const std::optional<Islands>& islands) {
  std::vector<Squad> squads;
  if (!islands) return squads;
  if (const std::vector<int>& island = islands->island_of(rank); island.size() > 1) {
    squads.push_back(
        {Team::kIsland, island,
         Neighbourhood::mesh(islands->place_of(rank), static_cast<int>(island.size()))});
  }
  if (std::vector<int> counterparts = islands->counterparts_of(rank); !counterparts.empty()) {
    // Only the leaders use the tree.
    const auto shape =
        islands->place_of(rank) == 0 ? Neighbourhood::with_tree : Neighbourhood::plain;
    squads.push_back({Team::kCounterparts, std::move(counterparts),
                      shape(islands->number_of(rank), islands->count())});
  }
  return squads;
}

}  // namespace gangway
