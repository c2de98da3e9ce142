#pragma once

#include <span>
#include <vector>

#include "channel/pipe.h"

namespace gangway {

// The strands of these flows that have anything to do.
inline void collect_strands(std::span<const Flow> flows, const Message* messages,
                            std::vector<Strand>& strands) {
  strands.clear();
  for (const Flow& flow : flows) {
    for (std::uint32_t slot = 0; slot < flow.end.slot_count; ++slot) {
      if (const Strand strand(flow, messages, slot); !strand.done()) strands.push_back(strand);
    }
  }
}

enum class Turn : std::uint8_t { kNotReady, kMoved, kMismatch };

// Moves the strand's next chunk, if its slot is ready.
Turn take_turn(Strand& strand);

}  // namespace gangway
