#pragma once

#include <cstdint>
#include <cstring>

#include "base/portable.h"

// Floating-point formats narrower than float. Conversions round to nearest, ties to even, and give
// the same bits on every processor: GPUs that have an instruction use it, and the rest run code
// without branches, which the CPU's compiler vectorises.

namespace gangway {

template <class To, class From>
GW_PORTABLE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// `kLargest` is the code of the largest finite value. Results beyond it become `kOverflow`.
template <class Bits, int kExponentBits, std::uint32_t kLargest, std::uint32_t kOverflow>
struct Minifloat {
  static constexpr int kSignBit = 8 * sizeof(Bits) - 1;
  static constexpr int kMantissaBits = kSignBit - kExponentBits;
  static constexpr int kDroppedBits = 23 - kMantissaBits;
  static constexpr std::uint32_t kRebias = 128 - (1U << (kExponentBits - 1));
  static constexpr std::uint32_t kNan = (1U << kSignBit) - 1;
  static constexpr std::uint32_t kFloatInfinity = 0x7f800000;
  // A float whose last place is worth one subnormal step of this format.
  static constexpr std::uint32_t kSubnormalPivot = (kRebias + 1 + kDroppedBits) << 23;

  Bits bits;

  GW_PORTABLE float to_float() const {
    if constexpr (kRebias == 0) return bits_as<float>(std::uint32_t{bits} << kDroppedBits);
    const std::uint32_t code = bits & kNan;
    const float subnormal =
        bits_as<float>(kSubnormalPivot + code) - bits_as<float>(kSubnormalPivot);
    std::uint32_t wide = (code << kDroppedBits) + (kRebias << 23);
    wide = code < (1U << kMantissaBits) ? bits_as<std::uint32_t>(subnormal) : wide;
    wide = code > kLargest ? wide | kFloatInfinity : wide;
    return bits_as<float>(wide | (std::uint32_t{bits} >> kSignBit << 31));
  }

  GW_PORTABLE static Minifloat from_float(float value) {
    const auto wide = bits_as<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7fffffffU;
    const std::uint32_t half_or_less = (1U << (kDroppedBits - 1)) - 1;
    const std::uint32_t odd = (magnitude >> kDroppedBits) & 1U;
    std::uint32_t code = (magnitude - (kRebias << 23) + half_or_less + odd) >> kDroppedBits;
    if constexpr (kRebias != 0) {
      const float pivoted = bits_as<float>(magnitude) + bits_as<float>(kSubnormalPivot);
      const std::uint32_t subnormal = bits_as<std::uint32_t>(pivoted) - kSubnormalPivot;
      code = magnitude < ((kRebias + 1) << 23) ? subnormal : code;
    }
    code = (code > kLargest ? kOverflow : code) | (wide >> 31 << kSignBit);
    return {static_cast<Bits>(magnitude > kFloatInfinity ? kNan : code)};
  }
};

using Float16 = Minifloat<std::uint16_t, 5, 0x7bff, 0x7c00>;
using Bfloat16 = Minifloat<std::uint16_t, 8, 0x7f7f, 0x7f80>;
// The 8-bit formats saturate, as they do in NCCL.
using Float8E4M3 = Minifloat<std::uint8_t, 4, 0x7e, 0x7e>;
using Float8E5M2 = Minifloat<std::uint8_t, 5, 0x7b, 0x7b>;

#ifdef __CUDA_ARCH__

template <>
GW_PORTABLE float Float16::to_float() const {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

template <>
GW_PORTABLE Float16 Float16::from_float(float value) {
  Float16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
}

template <>
GW_PORTABLE float Float8E5M2::to_float() const {
  return Float16{static_cast<std::uint16_t>(bits << 8)}.to_float();
}

#if __CUDA_ARCH__ >= 800
template <>
GW_PORTABLE Bfloat16 Bfloat16::from_float(float value) {
  std::uint32_t pair;  // The paired instruction has the higher throughput.
  asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(value));
  return {static_cast<std::uint16_t>(pair)};
}
#endif

#if __CUDA_ARCH__ >= 890
template <>
GW_PORTABLE float Float8E4M3::to_float() const {
  std::uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(std::uint16_t{bits}));
  return Float16{static_cast<std::uint16_t>(pair)}.to_float();
}

template <>
GW_PORTABLE Float8E4M3 Float8E4M3::from_float(float value) {
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return {static_cast<std::uint8_t>(pair)};
}

template <>
GW_PORTABLE Float8E5M2 Float8E5M2::from_float(float value) {
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return {static_cast<std::uint8_t>(pair)};
}
#endif

#endif  // __CUDA_ARCH__

}  // namespace gangway
