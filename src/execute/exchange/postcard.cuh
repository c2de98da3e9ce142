#pragma once

#include "execute/exchange/chunk.cuh"
#include "execute/exchange/tender.cuh"

// One small message, by a block that has nothing else to do and so may wait for it. That lets the
// packets travel beside "filled" and not before it. The other end may be a lane.

namespace gangway::gpu {

// False for all threads if any has given up.
__device__ __forceinline__ bool carry_postcard(const PostcardLaunch& launch) {
  __shared__ Chunk chunk;
  const auto all = [](bool vote) { return barrier_all(0, PostcardLaunch::kThreads, vote); };
  const Flow& flow = launch.flows[blockIdx.x];
  const Board board = launch.oversight.board;
  const bool copies = threadIdx.x < kLaneThreads;

  Tender tender;
  if (!copies && threadIdx.x - kLaneThreads < flow.end.slot_count) {
    tender.healthy = launch.oversight.state->abandoned == 0;
    tender.strand = Strand(flow, launch.messages, threadIdx.x - kLaneThreads);
  }
  const bool tends = !tender.strand.done();
  if (tends) chunk = Chunk(tender.strand);
  if (tends && flow.end.sends) tender.await(board);
  if (!all(tender.healthy)) return false;

  if (flow.end.sends) {
    if (tends) tender.hand_over();
    return !copies || chunk.copy_in_packets(threadIdx.x, board);
  }
  // Data of another call may thus fill the output, but the kernel then never ends.
  if (tends) tender.await(board);
  if (!all(copies ? chunk.copy_in_packets(threadIdx.x, board) : tender.healthy)) return false;
  if (chunk.scrubs()) {
    if (copies) chunk.scrub(threadIdx.x);
    all(true);
  }
  if (tends) tender.hand_over();
  return true;
}

}  // namespace gangway::gpu
