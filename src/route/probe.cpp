#include "route/probe.h"

#include <sodium.h>

#include <algorithm>
#include <cstring>

#include "cuda/kernel_image.h"
#include "route/probe_kernels.h"

namespace gangway {
namespace {

constexpr std::uint32_t kPatternBytes = kProbed.end - kProbed.begin;
constexpr std::uint32_t kCopyThreads = 256;
static_assert(std::size_t{2} * kPatternBytes <= Gpu::kStagingBytes);

using Pattern = std::array<std::byte, kPatternBytes>;

Pattern pattern_of(const ProbeSeed& seed) {
  static_assert(sizeof seed == randombytes_SEEDBYTES);
  Pattern pattern;
  randombytes_buf_deterministic(pattern.data(), pattern.size(), seed.data());
  return pattern;
}

// Stores `pattern` in a box's first slot and, if asked, returns what was there.
Status swap_on_gpu(const Pair& pair, std::byte* slot, const Pattern& pattern, Pattern* before) {
  const Gpu& gpu = *pair.gpu;
  GW_ASSIGN(const LoadedKernel copy, gpu.load_kernel(probe_image(), GpuCopy::kKernel));
  const auto staging = gpu.take_turn_at_staging();
  // A stream of its own, so that a hang does not block the next route's attempt.
  GW_ASSIGN(auto stream, cuda::create_stream());
  std::ranges::copy(pattern, gpu.staging());
  GpuCopy read{gpu.staging() + kPatternBytes, slot, kPatternBytes};
  GpuCopy write{slot, gpu.staging(), kPatternBytes};
  if (before != nullptr) GW_TRY(copy.launch(1, kCopyThreads, read, stream.get()));
  GW_TRY(copy.launch(1, kCopyThreads, write, stream.get()));

  const Result<bool> finished = cuda::finishes_by(stream.get(), after(pair.probe_time));
  if (!finished) return fail(cause::kProbePoisonedContext, "{}", finished.error().detail);
  if (!*finished) {
    return fail(cause::kProbeTimedOut, "the kernel still ran after {} ms", pair.probe_time.count());
  }
  if (before != nullptr) std::copy_n(read.to, kPatternBytes, before->begin());
  return {};
}

Status swap_pattern(const Pair& pair, std::byte* box, const Pattern& pattern, Pattern* before) {
  std::byte* slot = box + kProbed.begin;
  if (pair.gpu != nullptr) return swap_on_gpu(pair, slot, pattern, before);
  if (before != nullptr) std::copy_n(slot, kPatternBytes, before->begin());
  std::ranges::copy(pattern, slot);
  return {};
}

}  // namespace

Status write_pattern(const Pair& pair, std::byte* outbox, const ProbeSeed& seed) {
  return swap_pattern(pair, outbox, pattern_of(seed), nullptr);
}

Status check_pattern(const Pair& pair, std::byte* inbox, const ProbeSeed& seed) {
  Pattern found{};
  GW_TRY(swap_pattern(pair, inbox, Pattern{}, &found));
  const Pattern expected = pattern_of(seed);
  if (found == expected) return {};
  if (found == Pattern{}) return fail(cause::kProbeCorrupted, "nothing arrived");
  return fail(cause::kProbeCorrupted, "the first wrong byte is number {} of {}",
              std::ranges::mismatch(found, expected).in1 - found.begin(), kPatternBytes);
}

}  // namespace gangway
