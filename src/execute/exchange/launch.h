#pragma once

#include "channel/pipe.h"
#include "execute/fused/launch.h"

// What the host and the kernels for sends and receives agree on.

namespace gangway {

// A work list is the flows and then the messages. It travels in kernels' arguments, so that a graph
// owns it: in those of the exchange itself, or ahead of it in pieces.
struct alignas(16) ListPiece {
  static constexpr std::uint32_t kBytes = 2 * kKiB;

  std::array<std::byte, kBytes> bytes;
};

struct StashLaunch {
  ListPiece* to;
  ListPiece piece;
};

// What the passes over one list leave for each other. A list with passes has one flow each way.
struct PassState {
  Bookmark bookmarks[2 * kMostPipeSlots];
  std::uint32_t tally;  // Of the lanes that have ended this pass.
};

// One launch of a list. Most lists have only one, which polls until all is done.
struct Pass {
  PassState* state = nullptr;
  bool resumes = false;
  // Set if the pass ends where it would have to wait. It rings this once nothing is left.
  Signal* bell = nullptr;
};

// Slot s of flow f is strand f * stride + s. Lanes take the strands in turn, one for each thread.
struct ExchangeLaunch {
  Oversight oversight;
  Pass pass;
  const std::byte* stashed_list;  // Null if it fits here.
  std::uint32_t flow_count;
  std::uint32_t stride;
  std::uint32_t lanes;
  ListPiece list;

  GW_PORTABLE const Flow* flows() const {
    return reinterpret_cast<const Flow*>(stashed_list != nullptr ? stashed_list
                                                                 : list.bytes.data());
  }
  GW_PORTABLE const Message* messages() const {
    return reinterpret_cast<const Message*>(flows() + flow_count);
  }

  GW_PORTABLE bool has_strand(std::uint32_t index) const {
    return index / stride < flow_count && index % stride < flows()[index / stride].end.slot_count;
  }

  GW_PORTABLE Strand strand(std::uint32_t index) const {
    const Flow& flow = flows()[index / stride];
    return pass.resumes ? Strand(flow, messages(), index % stride, pass.state->bookmarks[index])
                        : Strand(flow, messages(), index % stride);
  }
};

// A few flows of one message each, in packets. Each has a block, with a lane's threads to copy and
// one more for each slot.
struct PostcardLaunch {
  static constexpr std::uint32_t kMostFlows = 4;
  static constexpr std::uint32_t kThreads = kLaneThreads + kMostPipeSlots;

  Oversight oversight;
  std::uint32_t flow_count;
  Flow flows[kMostFlows];
  Message messages[kMostFlows];
};

}  // namespace gangway
