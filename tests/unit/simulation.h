#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan/cut.h"
#include "plan/planner.h"

namespace gangway::test {

struct Scenario {
  Collective collective;
  int ranks = 1;
  std::vector<Ring> rings{};  // None for a mesh.
  Algorithm algorithm = Algorithm::kTwoShot;
  CutLimits limits{};
  bool in_turns = false;  // A rank's lanes share one queue, as on a stream.
  std::uint32_t slots = 2;
  int owners = 0;          // With these, it reduces to them and then gathers from them.
  std::uint64_t seed = 1;  // Of the data, which ranks work in place, and the order of events.
};

struct Simulated {
  std::string fault;  // Empty if every rank finished with the reference's result.
  std::vector<std::uint64_t> bytes_sent;
  std::vector<std::uint64_t> bytes_received;
};

// Runs every lane of every rank through the real interpreter, in a random order, over channels of a
// few slots.
Simulated simulate(const Scenario& scenario);

}  // namespace gangway::test
