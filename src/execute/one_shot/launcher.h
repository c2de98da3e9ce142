#pragma once

#include "execute/executor.h"
#include "execute/gpu/gpu.h"
#include "execute/one_shot/launch.h"

namespace gangway {

// Runs small collectives on a mesh, in the packet slots of the fused executor's channels.
class OneShotLauncher {
 public:
  // `layout` has a lane for each block. `state` is zeroed, and the caller's.
  OneShotLauncher(const Gpu& gpu, const Channels& channels, const Layout& layout,
                  KernelContext context, OneShotState* state)
      : gpu_(gpu), channels_(channels), layout_(layout), context_(context), state_(state) {}

  bool has_room_for(const Collective& collective) const;
  Status enqueue(const Stage& stage, cuda::StreamHandle stream) const;

 private:
  const Gpu& gpu_;
  const Channels& channels_;
  const Layout layout_;
  const KernelContext context_;
  OneShotState* const state_;
};

}  // namespace gangway
