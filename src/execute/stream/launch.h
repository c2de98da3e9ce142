#pragma once

#include "execute/work.h"

// What the host and the stream executor's kernel agree on.

namespace gangway {

inline constexpr std::uint32_t kStreamBlockThreads = 512;

// Passes a slot to the other end of its channel.
struct Handover {
  std::uint32_t* lower;  // The flag that the stream waited on.
  std::uint32_t* raise;  // The one that the peer waits on.
  std::uint32_t value;   // 1, or for the broker what there is to copy.
};

struct StreamState {
  std::uint32_t finished_blocks;
  std::uint32_t aborted;  // Not in host memory, where reads of one word by many blocks queue up.
};

// One phase, whose waits the stream has already passed.
struct StreamLaunch {
  StreamState* state;
  Reduction reduction;
  std::uint32_t move_count;
  std::uint32_t handover_count;
  Slots slots;
  std::array<Move, Plan::kMaxSteps> moves;
  std::array<Handover, std::size_t{2} * kMaxPorts> handovers;
};

}  // namespace gangway
