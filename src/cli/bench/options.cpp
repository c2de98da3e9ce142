#include "cli/bench/options.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/bytes.h"

namespace gangway::cli {
namespace {

using Kind = Collective::Kind;

struct BenchOp {
  const char* name;
  Kind kind;
};

constexpr std::array kOps{BenchOp{"all_reduce", Kind::kAllReduce},
                          BenchOp{"all_gather", Kind::kAllGather},
                          BenchOp{"reduce_scatter", Kind::kReduceScatter},
                          BenchOp{"broadcast", Kind::kBroadcast},
                          BenchOp{"reduce", Kind::kReduce},
                          BenchOp{"alltoall", Kind::kAllToAll},
                          BenchOp{"gather", Kind::kGather},
                          BenchOp{"scatter", Kind::kScatter},
                          BenchOp{"sendrecv", Kind::kSend}};

constexpr std::array kTypes{BenchType{"float", DataType::kFloat32, 1U << 24},
                            BenchType{"half", DataType::kFloat16, 1U << 11},
                            BenchType{"bfloat16", DataType::kBfloat16, 1U << 8},
                            BenchType{"double", DataType::kFloat64, 1U << 30},
                            BenchType{"int32", DataType::kInt32, 1U << 30},
                            BenchType{"int64", DataType::kInt64, 1U << 30}};

constexpr std::uint64_t kDefaultSmallest = 8;
constexpr std::uint64_t kDefaultLargest = 32 * kMiB;

std::string without_punctuation(std::string_view name) {
  std::string letters = lowercase(name);
  std::erase_if(letters, [](char letter) { return letter == '_' || letter == '-'; });
  return letters;
}

template <class Entry, std::size_t kCount>
Result<Entry> look_up(const std::array<Entry, kCount>& table, const std::string& name) {
  std::vector<std::string> names;
  for (const Entry& entry : table) {
    if (without_punctuation(entry.name) == without_punctuation(name)) return entry;
    names.emplace_back(entry.name);
  }
  return fail(Code::kInvalidArgument, "'{}' is not supported; this version measures {}", name,
              join(names, ", "));
}

Result<std::vector<std::uint64_t>> sizes_of(const BenchOptions& options) {
  std::uint64_t smallest = kDefaultSmallest;
  std::uint64_t largest = kDefaultLargest;
  if (!options.largest.empty()) {
    GW_ASSIGN(largest, parse_size(options.largest));
    smallest = std::min(smallest, largest);
  }
  if (!options.smallest.empty()) {
    GW_ASSIGN(smallest, parse_size(options.smallest));
    if (options.largest.empty()) largest = std::max(smallest, largest);
  }
  if (smallest > largest) {
    return fail(Code::kInvalidArgument, "-b {} is larger than -e {}", options.smallest,
                options.largest);
  }
  std::vector<std::uint64_t> sizes{smallest};
  while (sizes.back() <= largest / options.factor && sizes.back() < largest) {
    sizes.push_back(std::max<std::uint64_t>(sizes.back() * options.factor, 1));
  }
  return sizes;
}

}  // namespace

Result<std::uint64_t> parse_size(const std::string& size) {
  constexpr double kLargest = 1ULL << 40;
  const std::string lowered = lowercase(trim(size));
  const char* end = lowered.data() + lowered.size();
  double bytes = 0;
  const auto parsed = std::from_chars(lowered.data(), end, bytes, std::chars_format::fixed);
  std::string_view unit = trim({parsed.ptr, end});
  const std::size_t power = unit.empty() ? unit.npos : std::string_view("kmgt").find(unit.front());
  if (power != unit.npos) {
    bytes *= static_cast<double>(1ULL << (10 * (power + 1)));
    unit.remove_prefix(unit.substr(1) == "ib" ? 2 : 1);
  }
  if (parsed.ec == std::errc() && (unit.empty() || unit == "b") && bytes >= 0 &&
      bytes <= kLargest) {
    return static_cast<std::uint64_t>(bytes);
  }
  return fail(Code::kInvalidArgument, "'{}' is not a size such as 8, 64K or 32M, of at most 1T",
              size);
}

Result<Workload> Workload::from(const BenchOptions& options) {
  GW_ASSIGN(const BenchOp op, look_up(kOps, options.op));
  GW_ASSIGN(const BenchType type, look_up(kTypes, options.type));
  GW_ASSIGN(auto sizes, sizes_of(options));
  return Workload{op.name, op.kind, type, std::move(sizes), options.iterations, options.warmups};
}

}  // namespace gangway::cli
