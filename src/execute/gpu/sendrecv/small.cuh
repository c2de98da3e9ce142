#pragma once

#include "execute/gpu/sendrecv/chunk.cuh"
#include "execute/gpu/sendrecv/slot_sync.cuh"

// One small message, by a block that has nothing else to do and so may wait for it. That lets the
// packets travel beside "filled" and not before it. The other end may be a lane.

namespace gangway::gpu {

// False for all threads if any has given up.
__device__ __forceinline__ bool run_sendrecv_small(const SmallSendRecvLaunch& launch) {
  __shared__ Chunk chunk;
  const auto all = [](bool vote) { return barrier_all(0, SmallSendRecvLaunch::kThreads, vote); };
  const FifoWork& work = launch.works[blockIdx.x];
  const HostStatus host_status = launch.context.host_status;
  const bool copies = threadIdx.x < kLaneThreads;

  SlotSync sync;
  if (!copies && threadIdx.x - kLaneThreads < work.end.slot_count) {
    sync.healthy = launch.context.state->abandoned == 0;
    sync.iterator = SlotIterator(work, launch.messages, threadIdx.x - kLaneThreads);
  }
  const bool has_slot = !sync.iterator.done();
  if (has_slot) chunk = Chunk(sync.iterator);
  if (has_slot && work.end.sends) sync.await(host_status);
  if (!all(sync.healthy)) return false;

  if (work.end.sends) {
    if (has_slot) sync.post();
    return !copies || chunk.copy_in_packets(threadIdx.x, host_status);
  }
  // Data of another call may thus fill the output, but the kernel then never ends.
  if (has_slot) sync.await(host_status);
  if (!all(copies ? chunk.copy_in_packets(threadIdx.x, host_status) : sync.healthy)) return false;
  if (chunk.scrubs()) {
    if (copies) chunk.scrub(threadIdx.x);
    all(true);
  }
  if (has_slot) sync.post();
  return true;
}

}  // namespace gangway::gpu
