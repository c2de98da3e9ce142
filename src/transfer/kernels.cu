#include "channel/memory.cuh"
#include "transfer/kernels.h"

namespace gangway::transfer {
namespace {

constexpr std::uint32_t kWarpThreads = 32;
constexpr std::uint32_t kWarps = ListCopy::kThreads / kWarpThreads;
constexpr std::uint32_t kLoadsAtOnce = ListCopy::kTileBytes / kWarpThreads / gpu::kPackBytes;
constexpr std::uint32_t kCopiesAtOnce = 128;

// Both addresses leave the same remainder by the size of a Unit.
template <class Unit>
__device__ __forceinline__ void copy_tile(std::byte* to, const std::byte* from,
                                          std::uint32_t bytes) {
  constexpr std::uint32_t kUnit = sizeof(Unit);
  const std::uint32_t thread = threadIdx.x % kWarpThreads;
  const auto to_aligned = static_cast<std::uint32_t>(-reinterpret_cast<std::uintptr_t>(to) % kUnit);
  const std::uint32_t head = to_aligned < bytes ? to_aligned : bytes;
  const std::uint32_t units = (bytes - head) / kUnit;
  auto* target = reinterpret_cast<Unit*>(to + head);
  const auto* source = reinterpret_cast<const Unit*>(from + head);
  for (std::uint32_t first = thread; first < units; first += kLoadsAtOnce * kWarpThreads) {
    Unit held[kLoadsAtOnce];
#pragma unroll
    for (std::uint32_t i = 0; i < kLoadsAtOnce; ++i) {
      if (first + i * kWarpThreads < units) held[i] = source[first + i * kWarpThreads];
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kLoadsAtOnce; ++i) {
      if (first + i * kWarpThreads < units) target[first + i * kWarpThreads] = held[i];
    }
  }
  if (thread < head) to[thread] = from[thread];
  if (const std::uint32_t tail = head + units * kUnit + thread; tail < bytes) to[tail] = from[tail];
}

// The block's warps take tiles in turn, also from one copy to the next. Returns whose turn it is.
__device__ __forceinline__ std::uint32_t copy_tiles(const Copy copy, std::uint32_t turn) {
  const auto apart = static_cast<std::uint32_t>(copy.to - copy.from);
  const std::uint64_t tiles = divide_up(copy.bytes, ListCopy::kTileBytes);
  const std::uint32_t own_first = (threadIdx.x / kWarpThreads + kWarps - turn) % kWarps;
  for (std::uint64_t tile = own_first; tile < tiles; tile += kWarps) {
    const std::uint64_t offset = tile * ListCopy::kTileBytes;
    const auto bytes =
        static_cast<std::uint32_t>(tile + 1 < tiles ? ListCopy::kTileBytes : copy.bytes - offset);
    if (apart % sizeof(gpu::Pack) == 0) {
      copy_tile<gpu::Pack>(copy.to + offset, copy.from + offset, bytes);
    } else if (apart % sizeof(std::uint32_t) == 0) {
      copy_tile<std::uint32_t>(copy.to + offset, copy.from + offset, bytes);
    } else {
      copy_tile<std::byte>(copy.to + offset, copy.from + offset, bytes);
    }
  }
  return static_cast<std::uint32_t>((turn + tiles) % kWarps);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(ListCopy::kThreads)
    gangway_copy_list(const __grid_constant__ ListCopy list) {
  // Each is fetched from host memory once, and not once by every warp.
  __shared__ Copy fetched[kCopiesAtOnce];
  const std::uint32_t end = list.first[blockIdx.x + 1];
  std::uint32_t turn = 0;
  for (std::uint32_t first = list.first[blockIdx.x]; first < end; first += kCopiesAtOnce) {
    const std::uint32_t count = end - first < kCopiesAtOnce ? end - first : kCopiesAtOnce;
    if (threadIdx.x < count) fetched[threadIdx.x] = list.copies[first + threadIdx.x];
    __syncthreads();
    for (std::uint32_t i = 0; i < count; ++i) turn = copy_tiles(fetched[i], turn);
    __syncthreads();
  }
}

}  // namespace gangway::transfer
