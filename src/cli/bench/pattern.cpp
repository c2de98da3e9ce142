#include "cli/bench/pattern.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/bytes.h"

namespace gangway::cli {
namespace {

constexpr std::uint64_t kPeriod = 4099;
constexpr std::uint64_t kMostPeriodsInBlock = 256;

std::uint64_t scramble(std::uint64_t value) {
  for (int round = 0; round < 2; ++round) {
    value *= 0x9e3779b97f4a7c15;
    value ^= value >> 32;
  }
  return value;
}

// In the low bytes. `number` is positive and has a code of its own.
std::uint64_t encode(DataType type, std::uint32_t number) {
  const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(number));
  switch (type) {
    case DataType::kFloat64: return std::bit_cast<std::uint64_t>(static_cast<double>(number));
    case DataType::kFloat32: return single;
    case DataType::kBfloat16: return single >> 16;
    case DataType::kFloat16: return (single - ((127U - 15U) << 23)) >> 13;
    default: return number;
  }
}

}  // namespace

Pattern::Pattern(const Spec& spec, int first_rank, int end_rank, std::uint64_t start)
    : element_bytes_(size_of(spec.type.type)), period_(kPeriod * element_bytes_) {
  const std::uint32_t largest = spec.type.largest_exact / spec.ranks;
  for (std::uint64_t i = 0; i < kPeriod; ++i) {
    const std::uint64_t position = scramble(spec.salt * kPeriod + (start + i) % kPeriod);
    std::uint32_t sum = 0;
    for (int rank = first_rank; rank < end_rank; ++rank) {
      sum += 1 + static_cast<std::uint32_t>(scramble(position + rank) % largest);
    }
    const std::uint64_t code = encode(spec.type.type, sum);
    std::memcpy(&period_[i * element_bytes_], &code, element_bytes_);
  }
}

Pattern Pattern::poison(const Spec& spec) {
  Pattern pattern(spec, 0, 0);
  std::ranges::fill(pattern.period_, std::byte{0xff});
  return pattern;
}

std::vector<std::byte> Pattern::block(std::size_t count) const {
  std::vector<std::byte> bytes;
  for (auto left = std::min(divide_up(count, kPeriod), kMostPeriodsInBlock); left > 0; --left) {
    bytes.insert(bytes.end(), period_.begin(), period_.end());
  }
  return bytes;
}

Status Pattern::write(const Device& device, std::byte* buffer, std::size_t count) const {
  const std::vector<std::byte> source = block(count);
  const std::size_t bytes = count * element_bytes_;
  for (std::size_t done = 0; done < bytes; done += source.size()) {
    GW_TRY(device.copy(buffer + done, source.data(), std::min(source.size(), bytes - done)));
  }
  return {};
}

Result<std::uint64_t> Pattern::count_wrong(const Device& device, const std::byte* buffer,
                                           std::size_t count) const {
  const std::vector<std::byte> expected = block(count);
  std::vector<std::byte> found(expected.size());
  const std::size_t bytes = count * element_bytes_;
  std::uint64_t wrong = 0;
  for (std::size_t done = 0; done < bytes; done += expected.size()) {
    const std::size_t size = std::min(expected.size(), bytes - done);
    GW_TRY(device.copy(found.data(), buffer + done, size));
    if (std::memcmp(found.data(), expected.data(), size) == 0) continue;
    for (std::size_t at = 0; at < size; at += element_bytes_) {
      if (std::memcmp(&found[at], &expected[at], element_bytes_) != 0) ++wrong;
    }
  }
  return wrong;
}

}  // namespace gangway::cli
