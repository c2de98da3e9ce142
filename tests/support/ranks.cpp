#include "support/ranks.h"

#include "base/settings.h"
#include "cli/bench/id_pipe.h"
#include "support/expect.h"
#include "support/machine.h"

namespace gangway::test {
namespace {

constexpr unsigned kSecondsAllowed = 150;

}  // namespace

void in_processes(cli::Launch launch, const std::function<void(const Process&)>& body) {
  if (is_simulated()) launch.kept = {environment("LD_LIBRARY_PATH")};
  const ScopedVariable device_kind("GANGWAY_DEVICE", has_gpu() ? "cuda" : "cpu");
  const ScopedVariable mode("GANGWAY_MODE", "on");
  const ScopedVariable quiet(
      "NCCL_DEBUG", environment("NCCL_DEBUG").empty() ? "NONE" : environment("NCCL_DEBUG"));
  const cli::Pipe ids = must(cli::Pipe::open());
  const int status = must(cli::launch_ranks(launch, [&](int rank) {
    ::alarm(kSecondsAllowed);
    const cli::Device device = must(cli::Device::open(rank));
    body({rank, launch.ranks, device,
          [&] { return must(cli::share_id(cli::Library(), ids, rank, launch.ranks)); }});
    return ::testing::Test::HasFailure() ? 1 : 0;
  }));
  EXPECT_EQ(status, 0) << "a rank failed; its message is above";
}

void in_ranks(const cli::Launch& launch, const std::function<void(cli::Rank&)>& body) {
  in_processes(launch, [&](const Process& process) {
    const cli::Library library;
    cli::Rank rank(library, process.device, {process.rank, process.ranks});
    must(rank.join(process.next_id()));
    body(rank);
    must(rank.leave());
  });
}

cli::Launch isolated(int ranks, const cli::PrivateBroker* broker) {
  return {ranks,
          why_no_isolation().empty() ? cli::Isolation::kContainer : cli::Isolation::kNone,
          false,
          {},
          broker == nullptr ? "" : broker->directory()};
}

std::unique_ptr<cli::PrivateBroker> start_broker(broker::Usage quota) {
  const ScopedVariable device_kind("GANGWAY_DEVICE", has_gpu() ? "cuda" : "cpu");
  return must(cli::PrivateBroker::start({.quota = quota, .skip_check = true, .quiet = true}));
}

}  // namespace gangway::test
