// How long the survivors of a killed rank take to get their error, and then to have their streams
// back from ncclCommAbort: the worst over seeded rounds, on the GPU if there is one. Prints one
// JSON object, and exits with 1 if any round went wrong.

#include "base/bytes.h"
#include "cli/exit_status.h"
#include "support/killing.h"

namespace gangway::cli {
namespace {

int measure_notice(std::uint64_t rounds, std::uint64_t ballast_mib) {
  test::KillRound worst;
  int during_init = 0;
  int never_joined = 0;
  for (std::uint64_t seed = 1; seed <= rounds; ++seed) {
    const test::KillRound round = test::run_kill_round(seed, ballast_mib * kMiB);
    for (const std::string& complaint : round.complaints) {
      complain(worst.complaints.emplace_back(round.story + ": " + complaint));
    }
    during_init += round.during_init ? 1 : 0;
    never_joined += round.never_joined ? 1 : 0;
    if (round.never_joined) continue;
    worst.seconds_to_notice = std::max(worst.seconds_to_notice, round.seconds_to_notice);
    worst.seconds_to_abort = std::max(worst.seconds_to_abort, round.seconds_to_abort);
  }
  std::puts(text(R"({{"rounds": {}, "during_init": {}, "never_joined": {}, )"
                 R"("seconds_to_notice": {:.3f}, "seconds_to_abort": {:.3f}}})",
                 rounds, during_init, never_joined, worst.seconds_to_notice, worst.seconds_to_abort)
                .c_str());
  return worst.complaints.empty() ? kFine : kFault;
}

}  // namespace
}  // namespace gangway::cli

int main(int argc, char** argv) {
  using namespace gangway;
  const auto rounds = parse_unsigned(argc > 1 ? argv[1] : "200");
  const auto ballast_mib = parse_unsigned(argc > 2 ? argv[2] : "0");
  if (!rounds || !ballast_mib || argc > 3) {
    cli::complain("usage: notice_time [ROUNDS [MIB_THAT_THE_VICTIM_HOLDS]]");
    return cli::kBadUsage;
  }
  return test::in_private_directories([&] { return cli::measure_notice(*rounds, *ballast_mib); });
}
