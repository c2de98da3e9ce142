#include "support/reference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/text.h"

namespace gangway::test {
namespace {

using Kind = Collective::Kind;

// Data repeats, so that large examples are cheap. No chunk size divides a prime.
constexpr std::size_t kPeriod = 1031;

struct Format {
  int sign_bit;
  int mantissa_bits;
  int bias;
  double largest;
  bool saturates;
  bool has_infinity;
};

Format format_of(DataType type) {
  if (type == DataType::kFloat16) return {15, 10, 15, 65504, false, true};
  if (type == DataType::kBfloat16) return {15, 7, 127, std::ldexp(255, 120), false, true};
  if (type == DataType::kFloat8E4M3) return {7, 3, 7, 448, true, false};
  return {7, 2, 15, 57344, true, true};
}

std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  std::uint64_t value = a * 0x100000001b3 + b + 1;
  for (int round = 0; round < 3; ++round) value = (value ^ (value >> 29)) * 0xd1342543de82ef95;
  return value ^ (value >> 32);
}

Element truncated(DataType type, std::uint64_t bits) {
  return bits & (~0ULL >> (64 - 8 * size_of(type)));
}

template <class Real>
Element reduce_reals(DataType type, Operator op, std::span<const Element> inputs) {
  auto result = static_cast<Real>(value_of(type, inputs.front()));
  for (const Element code : inputs.subspan(1)) {
    const auto next = static_cast<Real>(value_of(type, code));
    if (op == Operator::kProduct) {
      result *= next;
    } else if (op == Operator::kSum || op == Operator::kAverage) {
      result += next;
    } else if (std::isnan(result) || (op == Operator::kMax ? next > result : next < result)) {
      result = next;
    }
  }
  if (op == Operator::kAverage) result /= static_cast<Real>(inputs.size());
  return code_of(type, result);
}

template <class Integer>
Element reduce_integers(DataType type, Operator op, std::span<const Element> inputs) {
  Element result = inputs.front();
  for (const Element next : inputs.subspan(1)) {
    if (op == Operator::kProduct) {
      result *= next;
    } else if (op == Operator::kSum || op == Operator::kAverage) {
      result += next;
    } else if ((op == Operator::kMax) == (Integer(next) > Integer(result))) {
      result = next;
    }
  }
  if (op == Operator::kAverage) result = Element(Integer(result) / Integer(inputs.size()));
  return truncated(type, result);
}

bool is_any(const Collective& collective, std::initializer_list<Kind> kinds) {
  return std::ranges::count(kinds, collective.kind) > 0;
}

template <class ElementAt>
void fill(DataType type, std::byte* buffer, std::size_t count, ElementAt element_at) {
  const std::size_t size = size_of(type);
  for (std::size_t i = 0; i < std::min(count, kPeriod); ++i) {
    const Element code = element_at(i);
    std::memcpy(buffer + i * size, &code, size);
  }
  for (std::size_t done = kPeriod; done < count; done += kPeriod) {
    std::memcpy(buffer + done * size, buffer, std::min(kPeriod, count - done) * size);
  }
}

}  // namespace

bool is_floating(DataType type) { return type >= DataType::kFloat16; }

double value_of(DataType type, Element code) {
  if (type == DataType::kFloat64) return std::bit_cast<double>(code);
  if (type == DataType::kFloat32) return std::bit_cast<float>(static_cast<std::uint32_t>(code));
  const Format format = format_of(type);
  const int unit = 1 << format.mantissa_bits;
  const int magnitude = static_cast<int>(code % (1U << format.sign_bit));
  const int exponent = magnitude / unit;
  const int mantissa = magnitude % unit;
  double value = std::ldexp(exponent == 0 ? mantissa : unit + mantissa,
                            std::max(exponent, 1) - format.bias - format.mantissa_bits);
  if (value > format.largest) value = format.has_infinity && mantissa == 0 ? INFINITY : NAN;
  return (code >> format.sign_bit) != 0 ? -value : value;
}

Element code_of(DataType type, double value) {
  if (type == DataType::kFloat64) return std::bit_cast<Element>(value);
  if (type == DataType::kFloat32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  const Format format = format_of(type);
  if (std::isnan(value)) return (1U << format.sign_bit) - 1;
  const double infinity = std::ldexp(1, std::ilogb(format.largest) + 1);
  const double magnitude = std::min(std::abs(value), format.saturates ? format.largest : infinity);
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
  const double steps = std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent));
  const Element code =
      (Element(exponent + format.bias - 1) << format.mantissa_bits) + Element(steps);
  return std::signbit(value) ? code | Element{1} << format.sign_bit : code;
}

Element reduce(DataType type, Operator op, std::span<const Element> inputs) {
  if (inputs.size() == 1) return inputs.front();
  switch (type) {
    case DataType::kInt8: return reduce_integers<std::int8_t>(type, op, inputs);
    case DataType::kUint8: return reduce_integers<std::uint8_t>(type, op, inputs);
    case DataType::kInt32: return reduce_integers<std::int32_t>(type, op, inputs);
    case DataType::kUint32: return reduce_integers<std::uint32_t>(type, op, inputs);
    case DataType::kInt64: return reduce_integers<std::int64_t>(type, op, inputs);
    case DataType::kUint64: return reduce_integers<std::uint64_t>(type, op, inputs);
    case DataType::kFloat64: return reduce_reals<double>(type, op, inputs);
    default: return reduce_reals<float>(type, op, inputs);
  }
}

Example::Example(const Collective& collective, int ranks, std::uint64_t seed, Data data,
                 bool premultiplied)
    : collective_(collective),
      ranks_(ranks),
      seed_(seed),
      data_(data),
      premultiplied_(premultiplied) {}

std::size_t Example::input_bytes() const {
  const bool shares = is_any(collective_, {Kind::kReduceScatter, Kind::kAllToAll, Kind::kScatter});
  return collective_.bytes() * (shares ? ranks_ : 1);
}

std::size_t Example::output_bytes() const {
  const bool shares = is_any(collective_, {Kind::kAllGather, Kind::kAllToAll, Kind::kGather});
  return collective_.bytes() * (shares ? ranks_ : 1);
}

bool Example::has_input(int rank) const {
  return !is_any(collective_, {Kind::kBroadcast, Kind::kScatter}) || rank == collective_.root;
}

bool Example::has_output(int rank) const {
  return !is_any(collective_, {Kind::kReduce, Kind::kGather}) || rank == collective_.root;
}

std::size_t Example::input_offset_in_place(int rank) const {
  return output_bytes() > input_bytes() ? rank * collective_.bytes() : 0;
}

std::size_t Example::output_offset_in_place(int rank) const {
  return input_bytes() > output_bytes() ? rank * collective_.bytes() : 0;
}

Element Example::factor(int rank) const {
  const DataType type = collective_.type;
  const std::uint64_t random = mix(~seed_, rank);
  if (!is_floating(type)) return truncated(type, random);
  if (data_ == Data::kExact) return code_of(type, random % 2 == 0 ? 1 : -1);
  return code_of(type, std::ldexp(static_cast<double>(static_cast<std::int64_t>(random)), -62));
}

Element Example::input(int rank, std::size_t index) const {
  const DataType type = collective_.type;
  const std::uint64_t position = mix(seed_, index % kPeriod);
  const std::uint64_t random = mix(position, rank);
  const bool copied = !is_any(collective_, {Kind::kAllReduce, Kind::kReduceScatter, Kind::kReduce});
  if (copied || !is_floating(type)) return truncated(type, random);

  if (data_ == Data::kExact) {
    // Three ranks have a say, each at most 2 in size: even two mantissa bits hold every partial.
    const bool has_say = (position % ranks_ + rank) % ranks_ < 3;
    const double neutral = collective_.op == Operator::kProduct ? 1 : 0;
    return code_of(type, has_say ? std::array{1, 2, -1, -2}[random % 4] : neutral);
  }
  // The documented average differs from sum / ranks only at the ends of float's own range.
  const bool spans_float = type == DataType::kBfloat16 || size_of(type) >= 4;
  if (position % 4 == 0 && !(spans_float && collective_.op == Operator::kAverage)) {
    return truncated(type, random);
  }
  return code_of(type, std::ldexp(static_cast<double>(static_cast<std::int64_t>(random)), -61));
}

Element Example::reduced(std::size_t index) const {
  std::vector<Element> inputs(ranks_);
  for (int rank = 0; rank < ranks_; ++rank) {
    inputs[rank] = input(rank, index);
    if (premultiplied_) {
      inputs[rank] =
          reduce(collective_.type, Operator::kProduct, std::array{inputs[rank], factor(rank)});
    }
  }
  return reduce(collective_.type, collective_.op, inputs);
}

void Example::write_input(int rank, std::byte* buffer) const {
  fill(collective_.type, buffer, input_bytes() / size_of(collective_.type),
       [&](std::size_t index) { return input(rank, index); });
}

void Example::write_output(int rank, std::byte* buffer) const {
  const std::size_t start = input_bytes() > collective_.bytes() ? rank * collective_.count : 0;
  const auto copy_from = [&](int from, std::byte* share) {
    fill(collective_.type, share, collective_.count,
         [&](std::size_t index) { return input(from, start + index); });
  };
  if (is_any(collective_, {Kind::kBroadcast, Kind::kScatter})) {
    copy_from(collective_.root, buffer);
  } else if (collective_.kind == Kind::kSend) {
    copy_from((rank + ranks_ - collective_.root) % ranks_, buffer);
  } else if (is_any(collective_, {Kind::kAllGather, Kind::kAllToAll, Kind::kGather})) {
    for (int from = 0; from < ranks_; ++from) copy_from(from, buffer + from * collective_.bytes());
  } else {
    fill(collective_.type, buffer, collective_.count,
         [&](std::size_t index) { return reduced(start + index); });
  }
}

std::string first_difference(std::span<const std::byte> expected, std::span<const std::byte> found,
                             DataType type, std::size_t elements_begin, std::size_t elements_end) {
  const std::size_t size = size_of(type);
  const auto is_nan = [&](std::span<const std::byte> bytes, std::size_t at) {
    Element code = 0;
    std::memcpy(&code, &bytes[at - (at - elements_begin) % size], size);
    return is_floating(type) && size >= 4 && std::isnan(value_of(type, code));
  };
  constexpr std::size_t kBlock = 256;
  for (std::size_t block = 0; block < expected.size(); block += kBlock) {
    const std::size_t end = std::min(block + kBlock, expected.size());
    if (std::memcmp(&expected[block], &found[block], end - block) == 0) continue;
    for (std::size_t at = block; at < end; ++at) {
      const bool inside = at >= elements_begin && at < elements_end;
      if (expected[at] == found[at] || (inside && is_nan(expected, at) && is_nan(found, at))) {
        continue;
      }
      return text("byte {} of the output{} is {:#x}, not {:#x}",
                  static_cast<std::ptrdiff_t>(at - elements_begin), inside ? "" : " (outside it)",
                  static_cast<int>(found[at]), static_cast<int>(expected[at]));
    }
  }
  return "";
}

std::string describe(const Collective& collective) {
  return text("kind {} of {} elements, type {}, op {}, root {}", static_cast<int>(collective.kind),
              collective.count, static_cast<int>(collective.type), static_cast<int>(collective.op),
              collective.root);
}

}  // namespace gangway::test
