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

// Slot s of flow f is strand f * stride + s. Lanes take the strands in turn, one for each thread.
struct ExchangeLaunch {
  Oversight oversight;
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
};

}  // namespace gangway
