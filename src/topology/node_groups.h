#pragma once

#include <span>
#include <string>
#include <vector>

#include "topology/neighbourhood.h"

namespace gangway {

// The ranks by machine, in node groups that each fit a mesh. Init makes it, for all-reduces in
// stages. Machines are in the order of their first ranks.
class NodeGroups {
 public:
  // `machines` has a name for each rank's.
  explicit NodeGroups(std::span<const std::string> machines);

  int count() const { return static_cast<int>(node_groups_.size()); }
  int machines() const { return machines_; }
  int ranks() const { return static_cast<int>(node_group_of_.size()); }
  int smallest() const;
  int largest() const;

  int number_of(int rank) const { return node_group_of_[rank]; }
  const std::vector<int>& node_group_of(int rank) const { return node_groups_[number_of(rank)]; }
  int place_of(int rank) const;
  // A rail is the ranks that have one place in each node group. None if some group lacks that
  // place.
  std::vector<int> rail_of(int rank) const;

  // A ring that enters and leaves each machine once.
  Ring ring() const;

 private:
  std::vector<std::vector<int>> node_groups_;
  std::vector<int> node_group_of_;
  int machines_ = 0;
};

}  // namespace gangway
