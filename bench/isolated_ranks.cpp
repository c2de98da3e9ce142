// Runs a program as the ranks of a job, each in the namespaces of `gangway bench --isolate`. As in
// real containers, all have the same PID number. RANK, WORLD_SIZE and MASTER_ADDR are set.
// Containers reach the broker in GANGWAY_DIR, if there is one.

#include <filesystem>

#include "base/settings.h"
#include "cli/exit_status.h"
#include "cli/isolate/launch.h"
#include "cli/isolate/network.h"
#include "cli/process/child.h"

namespace gangway::cli {
namespace {

Result<int> run_isolated(const std::vector<std::string>& words) {
  const auto& isolations = isolation_names();
  const auto ranks = words.size() < 3 ? std::nullopt : parse_unsigned(words[0]);
  if (!ranks || *ranks < 1 || *ranks > kMostLaunchedRanks || !isolations.contains(words[1])) {
    return fail(Code::kInvalidArgument,
                "usage: isolated_ranks RANKS none|container|sealed PROGRAM...");
  }
  std::error_code ignored;
  const auto build = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "..";
  const Launch launch{static_cast<int>(*ranks),
                      isolations.at(words[1]),
                      /*distinct_pids=*/false,
                      {std::filesystem::current_path(ignored), build.lexically_normal()},
                      words[1] == "sealed" ? "" : setting::kDirectory.value()};
  return launch_ranks(launch, [&](int rank) {
    ::setenv("RANK", std::to_string(rank).c_str(), 1);
    ::setenv("WORLD_SIZE", std::to_string(launch.ranks).c_str(), 1);
    ::setenv("MASTER_ADDR", words[1] == "none" ? "127.0.0.1" : bridge_address_of(0).c_str(), 1);
    ::setenv("MASTER_PORT", "29500", 1);
    return execute({words.begin() + 2, words.end()});
  });
}

}  // namespace
}  // namespace gangway::cli

int main(int argc, char** argv) {
  return gangway::cli::conclude(gangway::cli::run_isolated({argv + 1, argv + argc}));
}
