// Runs seeded jobs that combine routes, stops, bad links, ways of ending and faults, on the GPU if
// there is one. Prints one JSON object, and exits with 1 if any round went wrong.

#include <map>

#include "cli/exit_status.h"
#include "support/fault_round.h"
#include "support/machine.h"
#include "support/network.h"

namespace gangway::cli {
namespace {

int run_fault_rounds(std::uint64_t first, std::uint64_t rounds) {
  if (!test::why_no_shaping().empty()) complain(test::why_no_shaping());
  std::map<std::string, int> counts;
  int failed = 0;
  for (std::uint64_t seed = first; seed < first + rounds; ++seed) {
    const test::FaultRound round = test::run_fault_round(seed);
    for (const std::string& feature : round.features) ++counts[feature];
    for (const std::string& complaint : round.complaints) complain(round.story + ": " + complaint);
    failed += round.complaints.empty() ? 0 : 1;
  }
  std::string json = text(R"({{"rounds": {}, "failed": {})", rounds, failed);
  for (const auto& [feature, count] : counts) json += text(R"(, "{}": {})", feature, count);
  std::puts((json + "}").c_str());
  return failed == 0 ? kFine : kFault;
}

}  // namespace
}  // namespace gangway::cli

int main(int argc, char** argv) {
  using namespace gangway;
  const auto rounds = parse_unsigned(argc > 1 ? argv[1] : "2000");
  const auto first = parse_unsigned(argc > 2 ? argv[2] : "1");
  if (!rounds || !first || argc > 3) {
    cli::complain("usage: fault_rounds [ROUNDS [FIRST_SEED]]");
    return cli::kBadUsage;
  }
  return cli::run_fault_rounds(*first, *rounds);
}
