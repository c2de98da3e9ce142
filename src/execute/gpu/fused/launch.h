#pragma once

#include "execute/gpu/fused/one_shot_launch.h"
#include "execute/gpu/state.h"
#include "execute/work.h"

// What the host and the fused kernels agree on.

namespace gangway {

inline constexpr int kMaxFusedBlocks = 32;
// While one lane of a block waits for a signal or a fence, the other keeps the SM moving data.
inline constexpr std::uint32_t kLanesPerBlock = 2;
inline constexpr std::uint32_t kLaneThreads = 256;
inline constexpr std::uint32_t kFusedBlockThreads = kLanesPerBlock * kLaneThreads;
static_assert(std::size_t{kMaxFusedBlocks} * kLanesPerBlock <= kMaxLanes);

// A lane has two ends at each port: first those that receive, then those that send.
inline constexpr std::uint32_t kLaneEnds = 2 * kMaxPorts;

// Kept in GPU memory and not in the arguments, so that a captured launch can be replayed.
struct FusedState {
  std::uint32_t sequence[2][kMaxLanes][kLaneEnds];  // By protocol.
  OneShotState one_shot;
};

struct FusedLaunch {
  KernelContext context;
  FusedState* state;
  Layout layout;
  Work work;
  Ports ports;
};

// Lanes take the rings in turn. Packets use one, which keeps their launches short.
template <Protocol kProtocol>
struct PlannedLaunch {
  static constexpr int kMostPlans = kProtocol == Protocol::kBulk ? kMaxRings : 1;

  FusedLaunch common;
  std::uint32_t plan_count;
  Plan plans[kMostPlans];

  GW_PORTABLE const Plan& plan_of(std::uint32_t lane) const {
    return plans[kMostPlans == 1 ? 0 : lane % plan_count];
  }
};

}  // namespace gangway
