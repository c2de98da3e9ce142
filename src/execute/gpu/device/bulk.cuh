#pragma once

#include "execute/gpu/device/carry.cuh"
#include "execute/gpu/device/pair_sum.cuh"

// Moves through bulk slots, which hold plain data and are always aligned.

namespace gangway::gpu {

// The threads that share a move.
struct ThreadGroup {
  std::uint32_t thread;
  std::uint32_t threads;
  // Of what they write to a slot. kLast is for slots that fit L2 and that a kernel reads at once,
  // which lets the lines go again.
  Eviction eviction = Eviction::kNormal;
};

// Several whole packs of aligned buffers, a stride apart so that a warp's accesses coalesce.
template <int kCount>
struct AlignedAccess {
  static constexpr int kPacks = kCount;

  const Move& move;
  const Slots& slots;
  std::uint32_t offset;
  std::uint32_t stride;
  std::uint32_t end;
  Eviction slot_eviction;

  __device__ __forceinline__ bool load(int port, Pack (&packs)[kPacks]) const {
    const std::byte* source = move.source(slots, port) + offset;
    const CachePolicy policy = cache_policy(Eviction::kFirst);
#pragma unroll
    for (std::uint32_t i = 0; i < kPacks; ++i) {
      packs[i] =
          offset + i * stride < end ? load_pack(source + std::size_t{i} * stride, policy) : Pack{};
    }
    return true;
  }

  __device__ __forceinline__ void store(int port, const Pack (&packs)[kPacks]) const {
    std::byte* destination = move.destination(slots, port) + offset;
    const CachePolicy policy =
        cache_policy(port == move.own_port ? Eviction::kFirst : slot_eviction);
#pragma unroll
    for (std::uint32_t i = 0; i < kPacks; ++i) {
      if (offset + i * stride < end) {
        store_pack(destination + std::size_t{i} * stride, packs[i], policy);
      }
    }
  }
};

// One pack of any buffer, with any factor. Chunks are padded in their slots, so that side is always
// a whole pack.
struct RaggedAccess {
  static constexpr int kPacks = 1;

  const Move& move;
  const Slots& slots;
  const Reduction& reduction;
  std::uint32_t offset;

  __device__ __forceinline__ bool load(int port, Pack (&packs)[1]) const {
    packs[0] = port == move.own_port ? load_input(move, reduction, offset)
                                     : load_pack(move.source(slots, port) + offset);
    return true;
  }

  __device__ __forceinline__ void store(int port, const Pack (&packs)[1]) const {
    if (port == move.own_port) return store_output(move, offset, packs[0]);
    store_pack(move.destination(slots, port) + offset, packs[0]);
  }
};

// As many as the registers hold: bandwidth comes from the bytes that an SM keeps in flight.
template <class T>
inline constexpr int kPacksInFlight = std::is_same_v<T, Copy> || std::is_same_v<T, float> ? 8
                                      : sizeof(T) == 1                                    ? 1
                                                                                          : 4;

template <class T>
__device__ __forceinline__ void move_in_bulk_as(const Move& move, const Slots& slots,
                                                const Reduction& reduction, ThreadGroup threads) {
  using Access = AlignedAccess<kPacksInFlight<T>>;
  const bool plain = is_aligned(move.input, kPackBytes) && is_aligned(move.output, kPackBytes) &&
                     !move.multiplies(reduction);
  const std::uint32_t end = plain ? move.bytes / kPackBytes * kPackBytes : 0;
  const std::uint32_t first = threads.thread * kPackBytes;
  const std::uint32_t stride = threads.threads * kPackBytes;
  std::uint32_t offset = first;
  if constexpr (kAddsWords<T>) {
    using Unwidened = AlignedAccess<kPacksInFlight<Copy>>;
    if (is_pair_sum(move, reduction)) {
#pragma unroll 1
      for (; offset < end; offset += Unwidened::kPacks * stride) {
        carry_pair_sum<T>(Unwidened{move, slots, offset, stride, end, threads.eviction}, move);
      }
    }
  }
#pragma unroll 1
  for (; offset < end; offset += Access::kPacks * stride) {
    carry<T>(Access{move, slots, offset, stride, end, threads.eviction}, move, reduction);
  }
#pragma unroll 1
  for (offset = end + first; offset < move.bytes; offset += stride) {
    carry<T>(RaggedAccess{move, slots, reduction, offset}, move, reduction);
  }
}

__device__ __forceinline__ void move_in_bulk(const Move& move, const Slots& slots,
                                             const Reduction& reduction, ThreadGroup threads) {
  with_carried_type(move, reduction, [&]<class T>(T /*tag*/) {
    move_in_bulk_as<T>(move, slots, reduction, threads);
  });
}

}  // namespace gangway::gpu
