#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "execute/minifloat.h"
#include "plan/collective.h"

// What a reduction means for one element, shared by the CPU and the GPU: widen each source, combine
// them in order, and round once at the end of the step.

namespace gangway {

// What a rank multiplies its own input by before a sum. It has the elements' type.
struct Factor {
  enum Place : std::uint8_t { kNone, kHere, kInMemory };

  std::uint64_t bits = 0;  // The value, or its address, which is read as the call runs.
  Place place = kNone;
};

struct Reduction {
  DataType type = DataType::kFloat32;
  Operator op = Operator::kSum;
  std::uint32_t ranks = 1;
  // A floating-point average scales its inputs by a power of two no greater than 1 / ranks. That is
  // exact, and the sum cannot overflow where the average would not.
  float input_scale = 1;
  float divisor = 1;  // Of the scaled sum.
  Factor factor{};

  static Reduction of(const Collective& collective, int rank_count, Factor factor = {}) {
    const auto ranks = static_cast<std::uint32_t>(rank_count);
    const bool averages = collective.op == Operator::kAverage;
    const float scale = averages ? 1.0F / static_cast<float>(std::bit_ceil(ranks)) : 1.0F;
    return {collective.type, collective.op, ranks, scale, static_cast<float>(ranks) * scale,
            factor};
  }
};

template <class T>
using Wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

template <class T>
GW_PORTABLE Wide<T> widen(T value, float scale) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else if constexpr (std::is_floating_point_v<T>) {
    return value * static_cast<T>(scale);
  } else {
    return value.to_float() * scale;
  }
}

template <class T>
GW_PORTABLE T narrow(Wide<T> value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return T::from_float(value);
  }
}

// Integers wrap. Max and min pass over a NaN, like fmax and fmin.
template <Operator kOp, class W>
GW_PORTABLE W combine(W a, W b) {
  if constexpr (kOp == Operator::kMax || kOp == Operator::kMin) {
    const bool better = kOp == Operator::kMax ? b > a : b < a;
    // NOLINTNEXTLINE(misc-redundant-expression): the test for NaN.
    return (better | (a != a)) ? b : a;
  } else if constexpr (std::is_signed_v<W> && std::is_integral_v<W>) {
    using Unsigned = std::make_unsigned_t<W>;
    return static_cast<W>(combine<kOp>(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
  } else {
    return static_cast<W>(kOp == Operator::kProduct ? a * b : a + b);
  }
}

template <class T>
GW_PORTABLE T value_of(Factor factor) {
  const void* address = &factor.bits;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): one word holds either.
  if (factor.place != Factor::kHere) address = reinterpret_cast<void*>(factor.bits);
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

// Rounded to the elements' type, in which it then travels.
template <class T>
GW_PORTABLE T multiply(T value, T factor) {
  return narrow<T>(combine<Operator::kProduct>(widen(value, 1.0F), widen(factor, 1.0F)));
}

// An integer average is the wrapped sum divided towards zero, as in NCCL.
template <class W>
GW_PORTABLE W average_of(W sum, const Reduction& reduction) {
  if constexpr (std::is_integral_v<W>) {
    using Divisor = std::conditional_t<std::is_signed_v<W>, std::int32_t, std::uint32_t>;
    return static_cast<W>(sum / static_cast<Divisor>(reduction.ranks));
  } else {
    return sum / static_cast<W>(reduction.divisor);
  }
}

// Calls visit(T{}) with the element type.
template <class Visit>
GW_PORTABLE auto with_type(DataType type, Visit visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
  switch (type) {
    case DataType::kInt8: return visit(std::int8_t{});
    case DataType::kUint8: return visit(std::uint8_t{});
    case DataType::kInt32: return visit(std::int32_t{});
    case DataType::kUint32: return visit(std::uint32_t{});
    case DataType::kInt64: return visit(std::int64_t{});
    case DataType::kUint64: return visit(std::uint64_t{});
    case DataType::kFloat16: return visit(Float16{});
    case DataType::kFloat64: return visit(double{});
    case DataType::kBfloat16: return visit(Bfloat16{});
    case DataType::kFloat8E4M3: return visit(Float8E4M3{});
    case DataType::kFloat8E5M2: return visit(Float8E5M2{});
    case DataType::kFloat32: break;
  }
  // NOLINTEND(bugprone-branch-clone)
  return visit(float{});
}

// Calls visit with the operator that combines two values, as a compile-time constant.
template <class Visit>
GW_PORTABLE void with_operator(Operator op, Visit visit) {
  switch (op) {
    case Operator::kProduct: return visit(std::integral_constant<Operator, Operator::kProduct>{});
    case Operator::kMax: return visit(std::integral_constant<Operator, Operator::kMax>{});
    case Operator::kMin: return visit(std::integral_constant<Operator, Operator::kMin>{});
    case Operator::kSum:
    case Operator::kAverage: return visit(std::integral_constant<Operator, Operator::kSum>{});
  }
}

}  // namespace gangway
