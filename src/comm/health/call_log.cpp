#include "comm/health/call_log.h"

#include <algorithm>

#include "base/wire.h"

namespace gangway {
namespace {

struct SentCall {
  std::uint8_t kind = 0;
  std::uint8_t type = 0;
  std::uint8_t op = 0;
  int root = 0;  // Or the peer.
  std::uint64_t count = 0;

  static auto fields(auto& self) {
    return std::tie(self.kind, self.type, self.op, self.root, self.count);
  }
  bool operator==(const SentCall&) const = default;

  static SentCall from(const Collective& call) {
    return {static_cast<std::uint8_t>(call.kind), static_cast<std::uint8_t>(call.type),
            static_cast<std::uint8_t>(call.op), call.is_pairwise() ? call.peer : call.root,
            call.count};
  }

  std::string describe() const {
    constexpr std::array kKindNames{"AllReduce", "AllGather", "ReduceScatter", "Broadcast",
                                    "Reduce",    "AlltoAll",  "Gather",        "Scatter",
                                    "Send",      "Recv"};
    constexpr std::array kTypeNames{"int8",    "uint8",    "int32",      "uint32",
                                    "int64",   "uint64",   "float16",    "float32",
                                    "float64", "bfloat16", "float8e4m3", "float8e5m2"};
    constexpr std::array kOperatorNames{"sum", "prod", "max", "min", "avg"};
    const auto name = [](const auto& names, std::size_t index) {
      return index < names.size() ? names[index] : "?";
    };
    const Collective shape{static_cast<Collective::Kind>(kind)};
    std::string words =
        text("nccl{} of {} {}", name(kKindNames, kind), count, name(kTypeNames, type));
    if (shape.reduces()) words += text(", {}", name(kOperatorNames, op));
    if (shape.has_root()) words += text(", root {}", root);
    if (shape.is_pairwise()) words += text(", peer {}", root);
    return words;
  }
};

struct SentLog {
  std::uint64_t first = 0;
  std::vector<SentCall> calls;

  static auto fields(auto& self) { return std::tie(self.first, self.calls); }
};

bool is_numbered(const Call& call) {
  return !call.collective.is_pairwise() && call.collective.count > 0;
}

}  // namespace

void CallLog::add(std::span<const Call> calls) {
  for (const Call& call : calls) {
    if (compares_ && is_numbered(call)) kept_[count_++ % kKept] = call.collective;
    last_ = call.collective;
  }
  if (count_ > first_ + kKept) first_ = count_ - kKept;
}

void CallLog::retract(std::span<const Call> calls) {
  if (compares_) count_ -= std::ranges::count_if(calls, is_numbered);
  first_ = std::min(first_, count_);
}

std::string CallLog::last_call() const {
  if (!last_) return "none";
  const std::string words = SentCall::from(*last_).describe();
  return compares_ && !last_->is_pairwise() ? text("collective {} ({})", count_, words) : words;
}

std::string CallLog::encode() const {
  SentLog sent{first_, {}};
  for (std::uint64_t number = first_; number < count_; ++number) {
    sent.calls.push_back(SentCall::from(kept_[number % kKept]));
  }
  return wire::encode(sent);
}

Status CallLog::compare(int own_rank, int other_rank, const std::string& encoded) const {
  GW_ASSIGN(const auto other, wire::decode<SentLog>(encoded));
  for (std::uint64_t number = std::max(first_, other.first);
       number < count_ && number - other.first < other.calls.size(); ++number) {
    std::array sides{std::pair(own_rank, SentCall::from(kept_[number % kKept])),
                     std::pair(other_rank, other.calls[number - other.first])};
    if (sides[0].second == sides[1].second) continue;
    if (other_rank < own_rank) std::swap(sides[0], sides[1]);
    return fail(cause::kCallMismatch, "collective {} is {} on rank {}, and {} on rank {}",
                number + 1, sides[0].second.describe(), sides[0].first, sides[1].second.describe(),
                sides[1].first);
  }
  return {};
}

}  // namespace gangway
