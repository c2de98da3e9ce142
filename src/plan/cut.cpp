#include "plan/cut.h"

#include <algorithm>

#include "base/bytes.h"

namespace gangway {

Cut cut_message(const Collective& collective, const Plan& plan, const CutLimits& limits) {
  Cut cut;
  if (collective.counts_one_share()) {
    cut.part_bytes = collective.bytes();
    cut.total_bytes = cut.part_bytes * plan.parts;
  } else {
    cut.total_bytes = collective.bytes();
    cut.part_bytes = round_up(divide_up(cut.total_bytes, plan.parts), kChunkGranule);
  }
  cut.lanes = static_cast<std::uint32_t>(std::min<std::uint64_t>(
      limits.lanes, divide_up(cut.part_bytes, limits.least_bytes_per_lane)));

  // As few chunks as fit the slots, all of one size, so that the lanes finish together.
  const std::uint64_t lane_bytes = divide_up(cut.part_bytes, cut.lanes);
  const std::uint64_t largest = round_down(limits.slot_bytes / plan.sections, kChunkGranule);
  cut.chunks_per_lane = divide_up(lane_bytes, largest);
  cut.chunk_bytes = static_cast<std::uint32_t>(
      round_up(divide_up(lane_bytes, cut.chunks_per_lane), kChunkGranule));
  return cut;
}

}  // namespace gangway
