#pragma once

#include "execute/gpu/fused/one_shot_launch.h"
#include "execute/gpu/launcher.h"

namespace gangway {

// Runs small collectives on a mesh, in the packet slots of the fused executor's channels.
struct OneShotLauncher {
  const LaunchSetup& setup;
  const Channels& channels;
  Layout layout;        // With a lane for each block.
  OneShotState* state;  // Zeroed, in memory that the FusedLauncher owns.

  bool has_room_for(const Collective& collective) const;
  Status enqueue(const Stage& stage, cuda::StreamHandle stream) const;
};

}  // namespace gangway
