// What a process's first communicator costs beyond CUDA's own start: seconds from ncclGetUniqueId
// to the end of a first all-reduce, and GPU memory per rank. The ranks are isolated, and share a
// GPU that must be otherwise idle. Prints one JSON object. The memory includes the context of a
// broker in GANGWAY_DIR, if they use one.

#include <algorithm>

#include "base/bytes.h"
#include "base/settings.h"
#include "cli/bench/id_pipe.h"
#include "cli/bench/rank.h"
#include "cli/exit_status.h"
#include "cli/isolate/launch.h"

namespace gangway::cli {
namespace {

Result<double> free_gpu_mib() {
  std::size_t free = 0;
  std::size_t total = 0;
  GW_TRY(GW_CUDA(cuMemGetInfo, &free, &total));
  return static_cast<double>(free) / kMiB;
}

Status measure(const Library& library, const Place& place, const Pipe& ready, const Pipe& ids) {
  GW_ASSIGN(const Device device, Device::open(0));
  if (!device.is_gpu()) return fail(Code::kSystem, "this benchmark needs a GPU");
  GW_ASSIGN(const Buffer buffer, device.allocate(kKiB));
  GW_TRY(cuda::zero(buffer.get(), kKiB, device.stream()));
  // Rank 0 starts the clock once every rank has started CUDA.
  char byte = 0;
  if (place.rank != 0) GW_TRY(check_errno(::write(ready.write_end.get(), &byte, 1), "write"));
  for (int other = 1; place.rank == 0 && other < place.ranks; ++other) {
    GW_TRY(check_errno(::read(ready.read_end.get(), &byte, 1), "read"));
  }
  GW_ASSIGN(const double before, free_gpu_mib());

  const auto start = Clock::now();
  Rank rank(library, device, place);
  GW_ASSIGN(const nccl::Id id, share_id(library, ids, place.rank, place.ranks));
  GW_TRY(rank.join(id));
  GW_TRY(rank.submit({.count = 1}, buffer.get(), buffer.get()));
  GW_TRY(device.synchronise());
  const double seconds = seconds_since(start);
  GW_ASSIGN(const double after, free_gpu_mib());
  if (place.rank == 0) {
    std::puts(text(R"({{"ranks": {}, "seconds": {:.4f}, "gpu_mib_per_rank": {:.1f}}})", place.ranks,
                   seconds, (before - after) / place.ranks)
                  .c_str());
  }
  GW_TRY(rank.gather(true));
  return rank.leave();
}

Result<int> run(const std::vector<std::string>& words) {
  const auto count = words.empty() ? std::nullopt : parse_unsigned(words[0]);
  if (!count || *count < 1 || *count > kMostLaunchedRanks || words.size() > 2) {
    return fail(Code::kInvalidArgument, "usage: setup_cost RANKS [LIBNCCL]");
  }
  const int ranks = static_cast<int>(*count);
  GW_ASSIGN(const Library library, words.size() == 2 ? Library::open(words[1]) : Library());
  GW_ASSIGN(const Pipe ready, Pipe::open());
  GW_ASSIGN(const Pipe ids, Pipe::open());
  const Launch launch{ranks, Isolation::kContainer, true, {}, setting::kDirectory.value()};
  return launch_ranks(launch, [&](int rank) {
    return conclude(measure(library, {rank, ranks}, ready, ids).map([] { return kFine; }));
  });
}

}  // namespace
}  // namespace gangway::cli

int main(int argc, char** argv) {
  return gangway::cli::conclude(gangway::cli::run({argv + 1, argv + argc}));
}
