#pragma once

#include <cstddef>
#include <cstdint>

#include "channel/tag.h"

namespace gangway {

// In the order of NCCL's enumerations.
enum class DataType : std::uint8_t {
  kInt8,
  kUint8,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16,
  kFloat8E4M3,
  kFloat8E5M2,
};
inline constexpr int kDataTypes = 12;

enum class Operator : std::uint8_t { kSum, kProduct, kMax, kMin, kAverage };
inline constexpr int kOperators = 5;

constexpr std::size_t size_of(DataType type) {
  switch (type) {
    case DataType::kInt64:
    case DataType::kUint64:
    case DataType::kFloat64: return 8;
    case DataType::kInt32:
    case DataType::kUint32:
    case DataType::kFloat32: return 4;
    case DataType::kFloat16:
    case DataType::kBfloat16: return 2;
    default: return 1;
  }
}

// What every rank of a call must agree on.
struct Collective {
  enum class Kind : std::uint8_t {
    kAllReduce,
    kAllGather,
    kReduceScatter,
    kBroadcast,
    kReduce,
    kAllToAll,
    kGather,
    kScatter,
    kSend,
    kReceive,
  };

  Kind kind = Kind::kAllReduce;
  DataType type = DataType::kFloat32;
  Operator op = Operator::kSum;
  int root = 0;
  int peer = 0;           // Of a send or a receive.
  std::size_t count = 0;  // As in NCCL: one rank's share, where a buffer has one for each.

  constexpr std::size_t bytes() const { return count * size_of(type); }
  constexpr bool is_pairwise() const { return kind == Kind::kSend || kind == Kind::kReceive; }
  constexpr bool reduces() const {
    return kind == Kind::kAllReduce || kind == Kind::kReduceScatter || kind == Kind::kReduce;
  }
  constexpr bool has_root() const {
    return kind == Kind::kBroadcast || kind == Kind::kReduce || kind == Kind::kGather ||
           kind == Kind::kScatter;
  }
  constexpr bool has_input_shares() const {
    return kind == Kind::kReduceScatter || kind == Kind::kAllToAll || kind == Kind::kScatter;
  }
  constexpr bool has_output_shares() const {
    return kind == Kind::kAllGather || kind == Kind::kAllToAll || kind == Kind::kGather;
  }
  constexpr bool counts_one_share() const { return has_input_shares() || has_output_shares(); }

  // A hash that is the same for calls that match.
  constexpr std::uint32_t signature() const {
    static_assert(static_cast<int>(Kind::kReceive) < 16 && kDataTypes <= 16 && kOperators <= 16);
    const auto byte = [](auto value) { return static_cast<std::uint32_t>(value); };
    const std::uint32_t shape = byte(is_pairwise() ? Kind::kSend : kind) | byte(type) << 4 |
                                byte(op) << 8 | byte(root) << 12;
    return next_tag(next_tag(shape, byte(count)), byte(count >> 32));
  }
};

}  // namespace gangway
