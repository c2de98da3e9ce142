#pragma once

#include "channel/memory.cuh"
#include "execute/work.h"

// One thread's share of a move: a few packs, from every source to every destination. Where they lie
// and how they travel is up to an Access, which has
//
//   static constexpr int kPacks;
//   bool load(int port, Pack (&)[kPacks]);    false to give up
//   void store(int port, const Pack (&)[kPacks]);

namespace gangway::gpu {

// Stands for the element type when there is one source, and nothing to compute.
struct Copy {};

template <class T, int kPacks>
class Accumulator {
 public:
  __device__ __forceinline__ Accumulator(const Pack (&packs)[kPacks], float scale) {
#pragma unroll
    for (int i = 0; i < kElements; ++i) values_[i] = widen(element(packs, i), scale);
  }

  __device__ __forceinline__ void add(Operator op, const Pack (&packs)[kPacks], float scale) {
    Wide<T> operands[kElements];
#pragma unroll
    for (int i = 0; i < kElements; ++i) operands[i] = widen(element(packs, i), scale);
    with_operator(op, [&](auto constant) {
#pragma unroll
      for (int i = 0; i < kElements; ++i) {
        values_[i] = combine<decltype(constant)::value>(values_[i], operands[i]);
      }
    });
  }

  __device__ __forceinline__ void divide(const Reduction& reduction) {
#pragma unroll
    for (int i = 0; i < kElements; ++i) values_[i] = average_of(values_[i], reduction);
  }

  __device__ __forceinline__ void round_into(Pack (&packs)[kPacks]) const {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      Elements rounded;
#pragma unroll
      for (int i = 0; i < kPerPack; ++i) rounded.at[i] = narrow<T>(values_[p * kPerPack + i]);
      packs[p] = bits_as<Pack>(rounded);
    }
  }

 private:
  static constexpr int kPerPack = kPackBytes / sizeof(T);
  static constexpr int kElements = kPacks * kPerPack;

  struct alignas(Pack) Elements {
    T at[kPerPack];
  };

  __device__ __forceinline__ static T element(const Pack (&packs)[kPacks], int index) {
    return bits_as<Elements>(packs[index / kPerPack]).at[index % kPerPack];
  }

  Wide<T> values_[kElements];
};

template <class Access>
__device__ __forceinline__ void deliver(Access access, const Move& move,
                                        const Pack (&packs)[Access::kPacks]) {
#pragma unroll 1
  for (unsigned destinations = move.destinations; destinations != 0;) {
    access.store(take_port(destinations), packs);
  }
}

template <class T, class Access>
__device__ __forceinline__ bool carry(Access access, const Move& move, const Reduction& reduction) {
  Pack packs[Access::kPacks];
  unsigned sources = move.sources;
  const int first = take_port(sources);
  if (!access.load(first, packs)) return false;

  if constexpr (!std::is_same_v<T, Copy>) {
    // The second source is requested before the first is used, so that both are in flight.
    Pack more[Access::kPacks];
    int port = take_port(sources);
    if (!access.load(port, more)) return false;
    Accumulator<T, Access::kPacks> accumulator(packs, move.scale_of(first, reduction));
#pragma unroll 1
    while (true) {
      accumulator.add(reduction.op, more, move.scale_of(port, reduction));
      if (sources == 0) break;
      port = take_port(sources);
      if (!access.load(port, more)) return false;
    }
    if (move.divides(reduction)) accumulator.divide(reduction);
    accumulator.round_into(packs);
  }

  deliver(access, move, packs);
  return true;
}

// Calls visit(T{}) with the type that carry() needs for this move.
template <class Visit>
__device__ __forceinline__ auto with_carried_type(const Move& move, const Reduction& reduction,
                                                  Visit visit) {
  return move.reduces() ? with_type(reduction.type, visit) : visit(Copy{});
}

// Not inlined, as it is rare and would otherwise be repeated for every type.
inline __device__ __noinline__ Pack multiply_pack(Pack pack, DataType type, Factor factor) {
  return with_type(type, [&]<class T>(T /*tag*/) {
    struct alignas(Pack) Elements {
      T at[kPackBytes / sizeof(T)];
    };
    auto elements = bits_as<Elements>(pack);
    const T by = value_of<T>(factor);
#pragma unroll
    for (T& element : elements.at) element = multiply(element, by);
    return bits_as<Pack>(elements);
  });
}

// The pack at `offset` of the move's input or output, which may be unaligned or cut short.
__device__ __forceinline__ Pack load_input(const Move& move, const Reduction& reduction,
                                           std::uint32_t offset) {
  const std::uint32_t left = move.bytes - offset;
  const Pack pack = left >= kPackBytes && is_aligned(move.input, kPackBytes)
                        ? load_pack(move.input + offset)
                        : load_ragged(move.input + offset, left < kPackBytes ? left : kPackBytes);
  if (reduction.factor.place == Factor::kNone) return pack;
  return multiply_pack(pack, reduction.type, reduction.factor);
}

__device__ __forceinline__ void store_output(const Move& move, std::uint32_t offset,
                                             const Pack& pack) {
  const std::uint32_t left = move.bytes - offset;
  if (left >= kPackBytes && is_aligned(move.output, kPackBytes)) {
    return store_pack(move.output + offset, pack);
  }
  store_ragged(move.output + offset, left < kPackBytes ? left : kPackBytes, pack);
}

}  // namespace gangway::gpu
