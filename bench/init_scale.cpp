// What init costs as ranks are added, on the CPU: seconds until the last rank is ready, and for the
// median rank and for the root's the CPU time, memory and descriptors that it took. The ranks are
// in containers, so many to a machine. Prints one JSON object.

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>

#include "base/thread.h"
#include "cli/exit_status.h"
#include "support/calls.h"
#include "support/network.h"

namespace gangway::test {
namespace {

struct Footprint {
  std::int64_t cpu_ms = 0;
  std::int64_t kib = 0;
  std::int64_t descriptors = 0;

  static auto fields(auto& self) { return std::tie(self.cpu_ms, self.kib, self.descriptors); }

  static Footprint now() {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return {std::clock() / (CLOCKS_PER_SEC / 1000), usage.ru_maxrss,
            std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})};
  }
};

void measure_init(int ranks, int per_machine) {
  const Semaphore ready;
  in_processes({ranks, cli::Isolation::kContainer, false}, [&](const Process& process) {
    move_to_machine(process.rank / per_machine);
    ready.post();
    for (int each = 0; process.rank == 0 && each < ranks; ++each) ready.wait();
    const cli::Library library;
    cli::Rank rank(library, process.device, {process.rank, ranks});
    const Footprint before = Footprint::now();
    const auto start = Clock::now();
    must(rank.join(process.next_id()));
    const double seconds = seconds_since(start);
    const Footprint after = Footprint::now();
    auto all = must(rank.gather(Footprint{after.cpu_ms - before.cpu_ms, after.kib - before.kib,
                                          after.descriptors - before.descriptors}));
    const auto of = [&](std::int64_t Footprint::*field) {
      std::vector<Footprint> sorted = all;
      std::ranges::sort(sorted, {}, field);
      return text(R"({{"median": {}, "root": {}}})", sorted[ranks / 2].*field, all[0].*field);
    };
    if (process.rank == 0) {
      std::puts(
          text(
              R"({{"ranks": {}, "per_machine": {}, "seconds": {:.2f}, "cpu_ms": {}, "kib": {}, "descriptors": {}}})",
              ranks, per_machine, seconds, of(&Footprint::cpu_ms), of(&Footprint::kib),
              of(&Footprint::descriptors))
              .c_str());
    }
    must(rank.leave());
  });
}

}  // namespace
}  // namespace gangway::test

int main(int argc, char** argv) {
  using namespace gangway;
  const auto ranks = parse_unsigned(argc == 3 ? argv[1] : "");
  const auto per_machine = parse_unsigned(argc == 3 ? argv[2] : "");
  if (ranks.value_or(0) < 1 || *ranks > cli::kMostLaunchedRanks || per_machine.value_or(0) < 1) {
    cli::complain("usage: init_scale RANKS RANKS_PER_MACHINE");
    return cli::kBadUsage;
  }
  ::setenv("GANGWAY_DEVICE", "cpu", 1);
  return cli::conclude(
      catching([&]() -> Status {
        test::measure_init(static_cast<int>(*ranks),
                           static_cast<int>(std::min(*per_machine, *ranks)));
        return {};
      }).map([] { return ::testing::Test::HasFailure() ? cli::kFault : cli::kFine; }));
}
