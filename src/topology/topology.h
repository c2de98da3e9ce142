#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "topology/identity.h"
#include "topology/path.h"

namespace gangway {

// Where a communicator's ranks are, on machines merged from what each could see. It is a function
// of what the ranks exchanged, and so the same on all of them.
class Topology {
 public:
  // Whether the ranks use more than one GPU, without which views would add nothing.
  static bool needs_views(std::span<const Identity> ranks);

  // `views` is by rank, or empty.
  Topology(std::span<const Identity> ranks, std::span<const Machine> views);
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;

  Path path(int from_rank, int to_rank) const;

 private:
  struct Seat {
    const Machine* machine;
    const GpuNode* gpu;
  };

  std::map<std::string, Machine> machines_;  // By boot id.
  std::vector<Seat> seats_;                  // Empty without views.
};

}  // namespace gangway
