#pragma once

#include "execute/gpu/device/carry.cuh"

// A plain sum of two sources, as between two ranks and at each step of a ring. Widening 16-bit
// floats would cost more time than an SM can hide, and is not needed: float has at least 2p + 2
// digits for their p, so one sum rounded through it has the same bits as one rounded directly.

namespace gangway::gpu {

template <class T>
inline constexpr bool kAddsWords = std::is_same_v<T, float> || std::is_same_v<T, Float16>;

#if __CUDA_ARCH__ >= 800
template <>
inline constexpr bool kAddsWords<Bfloat16> = true;
#endif

template <class T>
__device__ __forceinline__ std::uint32_t add_words(std::uint32_t a, std::uint32_t b) {
  std::uint32_t sum;
  if constexpr (std::is_same_v<T, float>) {
    sum = bits_as<std::uint32_t>(bits_as<float>(a) + bits_as<float>(b));
  } else if constexpr (std::is_same_v<T, Float16>) {
    asm("add.rn.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
  } else {
    constexpr std::uint32_t kOnes = 0x3f803f80;  // Ampere has no plain addition.
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(kOnes), "r"(b));
  }
  return sum;
}

// The first stage of an average across machines is a sum too, but of scaled inputs.
__device__ __forceinline__ bool is_pair_sum(const Move& move, const Reduction& reduction) {
  return reduction.op == Operator::kSum && reduction.input_scale == 1 && __popc(move.sources) == 2;
}

// Stands in for carry(), with an Access whose loads cannot fail.
template <class T, class Access>
__device__ __forceinline__ void carry_pair_sum(Access access, const Move& move) {
  Pack packs[Access::kPacks];
  Pack more[Access::kPacks];
  unsigned sources = move.sources;
  access.load(take_port(sources), packs);
  access.load(take_port(sources), more);
#pragma unroll
  for (int p = 0; p < Access::kPacks; ++p) {
#pragma unroll
    for (int w = 0; w < 4; ++w)
      packs[p].words[w] = add_words<T>(packs[p].words[w], more[p].words[w]);
  }
  deliver(access, move, packs);
}

}  // namespace gangway::gpu
