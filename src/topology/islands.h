#pragma once

#include <span>
#include <string>
#include <vector>

#include "topology/neighbourhood.h"

namespace gangway {

// The ranks by machine, in groups that each fit a mesh. Machines are in the order of their first
// ranks.
class Islands {
 public:
  // `machines` has a name for each rank's.
  explicit Islands(std::span<const std::string> machines);

  int count() const { return static_cast<int>(islands_.size()); }
  int machines() const { return machines_; }
  int ranks() const { return static_cast<int>(island_of_.size()); }
  int smallest() const;
  int largest() const;

  int number_of(int rank) const { return island_of_[rank]; }
  const std::vector<int>& island_of(int rank) const { return islands_[number_of(rank)]; }
  int place_of(int rank) const;
  // The ranks that have this one's place in each island. None if some island has no such place.
  std::vector<int> counterparts_of(int rank) const;

  // It enters and leaves each machine once.
  Ring ring() const;

 private:
  std::vector<std::vector<int>> islands_;
  std::vector<int> island_of_;
  int machines_ = 0;
};

}  // namespace gangway
