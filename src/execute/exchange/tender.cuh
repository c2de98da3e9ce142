#pragma once

#include "channel/pipe.h"
#include "execute/gpu/patience.cuh"

// The one thread that works a strand's flags. Ordering is as in fused/lane.cuh, with a fence also
// between lowering a flag and setting the peer's, and between that and ringing its bell.

namespace gangway::gpu {

struct Tender {
  Strand strand;
  Patience patience;
  bool healthy = true;

  // Looks once whether the slot is ready, and then whether it holds data of the same call.
  __device__ __forceinline__ bool poll(Board board) {
    const Signal flag = load_acquire(&strand.own_flag());
    if (!strand.is_ready(flag.value)) {
      healthy = patience.lasts(board, strand.peer());
      return false;
    }
    patience.end(board, strand.peer());
    if (!strand.sends() &&
        (strand.lowers() ? load_relaxed(strand.own_tag()) : flag.note) != strand.tag()) {
      refuse(board, strand.peer());
      healthy = false;
    }
    return true;
  }

  __device__ __forceinline__ void await(Board board) {
    while (healthy && !poll(board)) {
    }
  }

  __device__ __forceinline__ void hand_over() {
    if (strand.lowers()) {
      store_relaxed(&strand.own_flag().value, 0);
      if (strand.sends()) store_relaxed(strand.peer_tag(), strand.tag());
      fence_system();
      store_relaxed(&strand.peer_flag().value, strand.signal());
    } else {
      if (strand.sends() ? !strand.in_packets() : strand.scrubs()) fence_system();
      store_relaxed(&strand.peer_flag(), {strand.signal(), strand.tag()});
    }
    if (strand.peer_bell() != nullptr) {
      fence_system();
      store_relaxed(&strand.peer_bell()->value, 1);
    }
    strand.advance();
  }
};

}  // namespace gangway::gpu
