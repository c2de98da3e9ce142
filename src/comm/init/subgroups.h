#pragma once

#include "plan/select.h"
#include "topology/node_groups.h"

namespace gangway {

// The node group or the rail that one rank belongs to, for all-reduces in stages.
struct Subgroup {
  Scope scope;
  std::vector<int> members;  // The communicator's ranks, in the scope's order.
  Neighbourhood neighbourhood;

  int rank_at(int port) const { return members[neighbourhood.rank_at(port)]; }
};

// Nothing where one plan over all ranks is as good: on one machine, or a few with a rank each.
inline std::optional<NodeGroups> node_groups_worth_having(NodeGroups node_groups) {
  if (node_groups.machines() == 1 ||
      (node_groups.largest() == 1 && node_groups.count() <= kMaxPorts))
    return std::nullopt;
  return node_groups;
}

inline std::vector<Subgroup> subgroups_of(int rank, const std::optional<NodeGroups>& node_groups) {
  std::vector<Subgroup> subgroups;
  if (!node_groups) return subgroups;
  if (const std::vector<int>& node_group = node_groups->node_group_of(rank);
      node_group.size() > 1) {
    subgroups.push_back(
        {Scope::kNodeGroup, node_group,
         Neighbourhood::mesh(node_groups->place_of(rank), static_cast<int>(node_group.size()))});
  }
  if (std::vector<int> rail = node_groups->rail_of(rank); !rail.empty()) {
    // Only the leaders use the tree.
    const auto shape =
        node_groups->place_of(rank) == 0 ? Neighbourhood::with_tree : Neighbourhood::plain;
    subgroups.push_back(
        {Scope::kRail, std::move(rail), shape(node_groups->number_of(rank), node_groups->count())});
  }
  return subgroups;
}

}  // namespace gangway
