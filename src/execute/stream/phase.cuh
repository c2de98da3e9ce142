#pragma once

#include "execute/gpu/bulk.cuh"
#include "execute/stream/launch.h"

namespace gangway::gpu {

// The whole grid does the moves, and the last block to finish signals. Nothing spins. Signalling
// from here and not from the stream lets an abort, which lets the waits pass, withhold the signals.
__device__ __forceinline__ void run_stream_phase(const StreamLaunch& launch) {
  const Team team{blockIdx.x * kStreamBlockThreads + threadIdx.x, gridDim.x * kStreamBlockThreads};
  StreamState& state = *launch.state;
  if (__syncthreads_or(threadIdx.x == 0 && load_relaxed(&state.aborted) != 0) != 0) return;
  for (std::uint32_t i = 0; i < launch.move_count; ++i) {
    move_in_bulk(launch.moves[i], launch.slots, launch.reduction, team);
  }

  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    fence_system();
    last = atomicInc(&state.finished_blocks, gridDim.x - 1) == gridDim.x - 1;
  }
  if (__syncthreads_or(last) != 0 && threadIdx.x < launch.handover_count) {
    const Handover& handover = launch.handovers[threadIdx.x];
    store_relaxed(handover.lower, 0);
    fence_system();
    store_relaxed(handover.raise, handover.value);
  }
}

}  // namespace gangway::gpu
