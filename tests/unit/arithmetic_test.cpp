#include <gtest/gtest.h>

#include <cfenv>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "execute/cpu/move.h"
#include "support/reference.h"

namespace gangway::test {
namespace {

template <class T>
void expect_conversions_match_reference(DataType type) {
  const auto expect_rounded = [&](float value) {
    ASSERT_EQ(T::from_float(value).bits, code_of(type, value)) << std::hexfloat << value;
  };
  for (Element code = 0; code < Element{1} << (8 * sizeof(T)); ++code) {
    const float value = T{static_cast<decltype(T::bits)>(code)}.to_float();
    const double reference = value_of(type, code);
    ASSERT_TRUE(std::isnan(reference) ? std::isnan(value) : value == reference) << code;
    expect_rounded(value);
    // The tie with the next code, and the floats on either side of it.
    const double before = code == 0 ? 0 : value_of(type, code - 1);
    const double next = value_of(type, code + 1);
    const auto tie = static_cast<float>(std::isfinite(next) ? (reference + next) / 2
                                                            : reference + (reference - before) / 2);
    expect_rounded(tie);
    expect_rounded(std::nextafter(tie, 0.0F));
    expect_rounded(std::nextafter(tie, 2 * tie));
  }
  for (const float extreme : {FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, INFINITY, -INFINITY, NAN}) {
    expect_rounded(extreme);
  }
}

TEST(Minifloat, EveryCodeAndEveryTieMatchesTheReference) {
  expect_conversions_match_reference<Float16>(DataType::kFloat16);
  expect_conversions_match_reference<Bfloat16>(DataType::kBfloat16);
  expect_conversions_match_reference<Float8E4M3>(DataType::kFloat8E4M3);
  expect_conversions_match_reference<Float8E5M2>(DataType::kFloat8E5M2);
}

// Codes from the formats' definitions, so that the reference is not the only witness.
TEST(Minifloat, KnownValues) {
  EXPECT_EQ(Bfloat16::from_float(1.00773F).to_float(), 1.0078125F);
  EXPECT_EQ(Bfloat16::from_float(257).to_float(), 256);
  EXPECT_EQ(Bfloat16::from_float(259).to_float(), 260);
  EXPECT_EQ(Float16::from_float(1).bits, 0x3c00);
  EXPECT_EQ(Float16::from_float(65519).bits, 0x7bff);
  EXPECT_EQ(Float16::from_float(65520).bits, 0x7c00);
  EXPECT_EQ(Float8E4M3::from_float(1e9F).to_float(), 448);
  EXPECT_EQ(Float8E4M3{1}.to_float(), 0x1p-9F);
  EXPECT_EQ(Float8E5M2::from_float(-INFINITY).to_float(), -57344);
}

// One step of a mesh, with a rank's input in each source.
double reduce_on_cpu(DataType type, Operator op, const std::vector<double>& inputs) {
  std::vector<Element> codes;
  Slots slots{};
  codes.reserve(inputs.size());
  for (const double input : inputs) {
    slots.from.at(codes.size()) = reinterpret_cast<std::byte*>(codes.data() + codes.size());
    codes.push_back(code_of(type, input));
  }
  Element result = 0;
  Move move{};
  move.input = slots.from[0];
  move.output = reinterpret_cast<std::byte*>(&result);
  move.bytes = static_cast<std::uint32_t>(size_of(type));
  move.sources = static_cast<PortSet>((1U << inputs.size()) - 1);
  move.destinations = 1;
  move.completes = true;
  move_on_cpu(move, slots,
              Reduction::of({.type = type, .op = op}, static_cast<int>(inputs.size())));
  return value_of(type, result);
}

TEST(Arithmetic, ANarrowSumIsRoundedOnce) {
  EXPECT_EQ(reduce_on_cpu(DataType::kBfloat16, Operator::kSum, {256, 1, 1}), 258);
  EXPECT_EQ(reduce_on_cpu(DataType::kFloat16, Operator::kSum, {60000, 60000, -60000}), 60000);
}

TEST(Arithmetic, AnAverageDoesNotOverflowOnTheWay) {
  EXPECT_EQ(reduce_on_cpu(DataType::kFloat32, Operator::kAverage, {FLT_MAX, FLT_MAX}), FLT_MAX);
  EXPECT_EQ(reduce_on_cpu(DataType::kFloat8E4M3, Operator::kAverage, {448, 448, 448}), 448);
  EXPECT_EQ(reduce_on_cpu(DataType::kFloat64, Operator::kAverage, {1, 2, 4}), 7.0 / 3);
}

TEST(Arithmetic, TheProgramsRoundingModeChangesNothingAndIsKept) {
  std::fesetround(FE_UPWARD);
  const double sum = reduce_on_cpu(DataType::kFloat32, Operator::kSum, {1, 0x1p-30});
  const volatile float tiny = 0x1p-30F;
  const volatile float afterwards = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, 1);
  EXPECT_GT(afterwards, 1);
}

TEST(Arithmetic, MaxAndMinPassOverNan) {
  EXPECT_EQ(reduce_on_cpu(DataType::kFloat32, Operator::kMax, {NAN, -2, NAN}), -2);
  EXPECT_EQ(reduce_on_cpu(DataType::kFloat16, Operator::kMin, {3, NAN, 1}), 1);
}

TEST(Reference, NoticesOneWrongBitAndForgivesOnlyNanPayloads) {
  const auto difference = [](std::uint32_t expected, std::uint32_t found) {
    return first_difference(std::as_bytes(std::span(&expected, 1)),
                            std::as_bytes(std::span(&found, 1)), DataType::kFloat32, 0, 4);
  };
  EXPECT_NE(difference(0x3f800000, 0x3f800001), "");
  EXPECT_NE(difference(0x7fc00000, 0x7f800000), "");
  EXPECT_EQ(difference(0x7fc00000, 0x7fffffff), "");
}

}  // namespace
}  // namespace gangway::test
