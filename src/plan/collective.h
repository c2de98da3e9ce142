#pragma once

#include <cstddef>
#include <cstdint>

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
  enum class Kind : std::uint8_t { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kReduce };

  Kind kind = Kind::kAllReduce;
  DataType type = DataType::kFloat32;
  Operator op = Operator::kSum;
  int root = 0;
  std::size_t count = 0;  // As in NCCL: one rank's share for all-gather and reduce-scatter.

  constexpr std::size_t bytes() const { return count * size_of(type); }
  constexpr bool has_root() const { return kind == Kind::kBroadcast || kind == Kind::kReduce; }
  constexpr bool counts_one_share() const {
    return kind == Kind::kAllGather || kind == Kind::kReduceScatter;
  }
};

}  // namespace gangway
