#include "channel/memory.cuh"
#include "route/probe_kernels.h"

extern "C" __global__ void gangway_copy(const gangway::GpuCopy copy) {
  using gangway::gpu::kPackBytes;
  for (std::uint32_t offset = threadIdx.x * kPackBytes; offset < copy.bytes;
       offset += blockDim.x * kPackBytes) {
    gangway::gpu::store_pack(copy.to + offset, gangway::gpu::load_pack(copy.from + offset));
  }
}

extern "C" __global__ void gangway_hold(const gangway::GpuHold hold) {
  gangway::gpu::store_relaxed(hold.started, 1);
  gangway::gpu::fence_system();
  while (gangway::gpu::load_relaxed(hold.stop) == 0) {
  }
}
