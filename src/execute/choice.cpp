#include "execute/choice.h"

#include <algorithm>
#include <map>

#include "cause/catalogue.h"
#include "cuda/virtual_memory.h"
#include "execute/fused/launch.h"

namespace gangway {
namespace {

// Of the 128 MiB of GPU memory that a rank may use, the rest is left for kernels and counters.
constexpr std::size_t kGpuBudget = 96 * kMiB;
constexpr std::size_t kGpuFifoBudget = 24 * kMiB;
// Pinning takes about 0.6 ms per MiB, on both ends.
constexpr std::size_t kPinnedBudget = 32 * kMiB;
constexpr std::size_t kPinnedFifoBudget = 8 * kMiB;
// Larger rings would fall out of the caches: the GPU's L2, or a core's.
constexpr std::size_t kLargestFusedInbox = 20 * kMiB;
constexpr std::size_t kLargestFusedFifo = 10 * kMiB;
constexpr std::size_t kCpuInbox = 512 * kKiB + kSignalBytes;
constexpr std::size_t kCpuNetInbox = kMiB + kSignalBytes;
// There is an outbox of the same size.
constexpr std::size_t kLargestNetInbox = 8 * kMiB;

bool is_pinned(Medium medium) {
  return medium == Medium::kHostMemory || medium == Medium::kNetwork;
}

struct Tenants {
  const Identity* first = nullptr;
  int ranks = 0;
  bool one_process = true;
  bool all_under_mps = true;
};

}  // namespace

const char* ExecutorChoice::name() const {
  if (kind == Kind::kCpu) return "cpu";
  return kind == Kind::kFused ? "fused" : "stream";
}

std::size_t ExecutorChoice::inbox_bytes(Medium medium, int peers) const {
  if (kind == Kind::kCpu) return medium == Medium::kNetwork ? kCpuNetInbox : kCpuInbox;
  const std::size_t budget = is_pinned(medium) ? kPinnedBudget : kGpuBudget;
  const std::size_t share = round_down(budget / std::max(peers, 1), cuda::kAllocationGranule);
  if (medium == Medium::kNetwork) return std::min(share, kLargestNetInbox);
  const bool polled = kind == Kind::kFused && medium != Medium::kRelay;
  return polled ? std::min(share, kLargestFusedInbox) : share;
}

std::size_t ExecutorChoice::fifo_bytes(Medium medium, int ranks) const {
  if (kind == Kind::kCpu) return kCpuInbox;
  const std::size_t budget = is_pinned(medium) ? kPinnedFifoBudget : kGpuFifoBudget;
  const std::size_t share = round_down(budget / std::max(ranks - 1, 1), cuda::kAllocationGranule);
  const bool polled = kind == Kind::kFused && medium != Medium::kRelay;
  return std::clamp(share, cuda::kAllocationGranule, polled ? kLargestFusedFifo : budget);
}

Result<ExecutorChoice> choose_executor(std::span<const Identity> ranks, int most_blocks) {
  const auto has_gpu = [](const Identity& rank) { return rank.gpu.has_value(); };
  const auto with_gpu = std::ranges::find_if(ranks, has_gpu);
  const auto without_gpu = std::ranges::find_if_not(ranks, has_gpu);
  if (with_gpu == ranks.end()) return ExecutorChoice{};
  if (without_gpu != ranks.end()) {
    return fail(cause::kDeviceMismatch, "rank {} uses a GPU and rank {} does not",
                with_gpu - ranks.begin(), without_gpu - ranks.begin());
  }

  std::map<cuda::Uuid, Tenants> gpus;
  for (const Identity& rank : ranks) {
    Tenants& tenants = gpus[rank.gpu->uuid];
    if (tenants.ranks++ == 0) tenants.first = &rank;
    tenants.one_process &= rank.process == tenants.first->process;
    tenants.all_under_mps &= rank.gpu->under_mps;
  }

  // A polling block waits for the same block of each peer, so all must fit on the GPU at once.
  int fitting = std::min(kMaxFusedBlocks, most_blocks);
  int smallest_gpu = most_blocks;
  bool concurrent = true;
  for (const Identity& rank : ranks) {
    const Tenants& tenants = gpus[rank.gpu->uuid];
    fitting = std::min(fitting, rank.gpu->multiprocessors / tenants.ranks);
    smallest_gpu = std::min(smallest_gpu, rank.gpu->multiprocessors);
    concurrent &= tenants.one_process || tenants.all_under_mps;
  }
  if (concurrent && fitting > 0) {
    const auto blocks = static_cast<std::uint32_t>(fitting);
    return ExecutorChoice{ExecutorChoice::Kind::kFused, blocks, blocks};
  }
  // During its time slice a rank has the whole GPU to itself.
  const auto blocks = static_cast<std::uint32_t>(std::max(smallest_gpu, 1));
  return ExecutorChoice{ExecutorChoice::Kind::kStream, blocks,
                        std::min<std::uint32_t>(blocks, kMaxFusedBlocks)};
}

}  // namespace gangway
