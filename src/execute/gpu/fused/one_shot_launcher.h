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

  std::size_t room() const { return layout.lanes * layout.packet_slot_bytes / kPacketExpansion; }
  Status enqueue(const StageCall& stage, cuda::StreamHandle stream) const;
};

}  // namespace gangway
