#pragma once

#include "execute/gpu/state.h"
#include "execute/work.h"

// What the host and the stream executor's kernel agree on.

namespace gangway {

inline constexpr std::uint32_t kStreamBlockThreads = 512;

// Passes a slot to the other end of its channel.
struct Handover {
  std::uint32_t* lower;  // The flag that the stream waited on.
  std::uint32_t* raise;  // The one that the peer waits on.
  std::uint32_t* tag;    // To write for a send, and to check for a receive.
  std::uint32_t value;   // 1, or for the broker what there is to copy.
  std::uint16_t rank;
  bool sends;
};

struct StreamState {
  enum Verdict : std::uint32_t { kOpen, kBeingFound, kGo, kStop };

  // The first block to start reads host memory for all, where their reads would queue up.
  std::uint32_t verdict;
  std::uint32_t finished_blocks;
};

// One phase, whose waits the stream has already passed.
struct StreamLaunch {
  Oversight oversight;
  StreamState* state;
  bool starts_call;
  std::uint32_t signature;
  Reduction reduction;
  std::uint32_t move_count;
  std::uint32_t handover_count;
  Slots slots;
  std::array<Move, Plan::kMaxSteps> moves;
  std::array<Handover, std::size_t{2} * kMaxPorts> handovers;

  GW_PORTABLE std::uint32_t tag() const {
    return starts_call ? next_tag(oversight.tag(0), signature) : oversight.tag(0);
  }
};

}  // namespace gangway
