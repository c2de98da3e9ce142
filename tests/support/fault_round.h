#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gangway::test {

// A job whose seed chooses the route, 2 to 12 ranks, the calls, a rank that is stopped for a while,
// a slow or lossy link, the way each rank ends, and whether one rank dies or leaves too soon.
struct FaultRound {
  std::string story;
  // What it combined, such as "net" and "lossy", for counting.
  std::vector<std::string> features;
  // Each rank that did not get the right result or a named error, or that got an error although no
  // rank was at fault.
  std::vector<std::string> complaints;
};

// In a process that has one thread and no CUDA context, and may make namespaces. Links are plain
// where why_no_shaping() gives a reason.
FaultRound run_fault_round(std::uint64_t seed);

}  // namespace gangway::test
