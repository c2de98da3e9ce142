#pragma once

#include <cstdint>

#include "plan/collective.h"
#include "plan/plan.h"

namespace gangway {

// Chunks are multiples of this, so that an aligned buffer stays aligned to cache lines throughout.
inline constexpr std::uint32_t kChunkGranule = 128;

// How one message is cut into parts, and its parts into chunks that are dealt to lanes in turn.
// All ranks compute the same cut. Chunks past the end of a part are short or empty.
struct Cut {
  std::uint64_t total_bytes = 0;
  std::uint64_t part_bytes = 0;
  std::uint64_t chunks_per_lane = 0;
  std::uint32_t chunk_bytes = 0;
  std::uint32_t lanes = 1;
};

struct CutLimits {
  std::uint32_t slot_bytes = 0;  // Of payload. At least a granule for each section.
  std::uint32_t lanes = 1;
  std::uint32_t least_bytes_per_lane = kChunkGranule;
};

// For a collective of at least one element.
Cut cut_message(const Collective& collective, const Plan& plan, const CutLimits& limits);

}  // namespace gangway
