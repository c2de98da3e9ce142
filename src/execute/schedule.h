#pragma once

#include <optional>

#include "base/bytes.h"
#include "channel/tag.h"
#include "execute/arithmetic.h"
#include "plan/cost.h"

// Which plans a collective becomes, and on whose channels each runs.

namespace gangway {

// A set of ranks with channels of their own.
enum class Scope : std::uint8_t {
  kAll,
  kAllForLarge,  // Where large messages have other channels than small ones.
  kNodeGroup,    // This rank's machine, or its part of a large one.
  kRail,         // The ranks that have this one's place on each node group.
};
inline constexpr std::array kAllScopes{Scope::kAll, Scope::kAllForLarge, Scope::kNodeGroup,
                                       Scope::kRail};
inline constexpr std::size_t kScopes = kAllScopes.size();

// Tags follow the history of one set of ranks, so the first two scopes share theirs.
constexpr std::uint32_t history_of(Scope scope) {
  return scope == Scope::kAll ? 0 : static_cast<std::uint32_t>(scope) - 1;
}

template <class T>
struct ByScope : std::array<T, kScopes> {
  T& operator[](Scope scope) { return this->at(static_cast<std::size_t>(scope)); }
  const T& operator[](Scope scope) const { return this->at(static_cast<std::size_t>(scope)); }
};

// Whole messages up to this size go by the channels with the least latency. Beyond it a relay
// overtakes host memory, and rings overtake a mesh that has slow hops.
inline constexpr std::size_t kLargestSmallMessage = 512 * kKiB;

// One plan's run.
struct Stage {
  Scope scope = Scope::kAll;
  Collective collective{};  // In the scope's own numbering.
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  Reduction reduction{};
  std::uint32_t signature = 0;
  // Its place among the stages of an all-reduce across machines, which a rank need not all have.
  std::uint32_t order = 0;
};

class Stages {
 public:
  void add(const Stage& stage) { stages_.at(count_++) = stage; }
  std::size_t size() const { return count_; }
  const Stage* begin() const { return stages_.data(); }
  const Stage* end() const { return begin() + count_; }

 private:
  std::array<Stage, 3> stages_;
  std::size_t count_ = 0;
};

struct Schedule {
  int ranks = 1;
  bool separates_large = false;
  std::optional<Cluster> cluster{};  // If there are the last two scopes.
  int node_group_ranks = 1;
  int place = 0;  // On the node group.

  Stages stages_of(const Collective& collective, const std::byte* input, std::byte* output,
                   Factor factor) const;
};

}  // namespace gangway
