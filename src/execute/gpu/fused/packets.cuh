#pragma once

#include "execute/gpu/device/carry.cuh"
#include "execute/gpu/device/packing.cuh"
#include "execute/gpu/device/spin_wait.cuh"
#include "execute/gpu/fused/launch.h"

namespace gangway::gpu {

// The slots of a lane's current phase, in shared memory.
struct LaneSlots {
  Slots slots;
  std::uint32_t sequence[kLaneEnds];
  std::uint32_t tag;
};

struct PacketAccess {
  static constexpr int kPacks = 1;

  const Move& move;
  const LaneSlots& lane;
  const FusedLaunch& launch;
  std::uint32_t offset;
  Pack input;
  int& mismatched_port;  // Set to the port whose packets belong to another call.

  __device__ __forceinline__ bool load(int port, Pack (&packs)[1]) const {
    if (port == move.own_port) {
      packs[0] = input;
      return true;
    }
    const std::byte* address = lane.slots.from[port] + packet_offset(move.from_offset + offset);
    const std::uint32_t flag = packet_flag(lane.sequence[port], lane.tag);
    const HostStatus host_status = launch.context.host_status;
    SpinWait spin;
    do {
      const auto packets = PackInPackets::load(address);
      if (packets.all_have(flag)) {
        packs[0] = packets.data();
        spin.end(host_status, launch.ports.rank[port]);
        return true;
      }
      const std::uint32_t difference = packets.first_flag() ^ flag;
      if (difference != 0 && (difference & kPacketCountMask) == 0) {
        mismatched_port = port;
        return false;
      }
    } while (spin.may_continue(host_status, launch.ports.rank[port]));
    return false;
  }

  __device__ __forceinline__ void store(int port, const Pack (&packs)[1]) const {
    if (port == move.own_port) return store_output(move, offset, packs[0]);
    store_as_packets(lane.slots.to[port] + packet_offset(move.to_offset + offset),
                     packet_flag(lane.sequence[kMaxPorts + port], lane.tag), packs[0]);
  }
};

// False if the communicator was aborted while this thread waited. What is rare stays out of the
// polling loops, which are repeated for every type.
__device__ __forceinline__ bool move_in_packets(const Move& move, const LaneSlots& lane,
                                                const FusedLaunch& launch, std::uint32_t thread) {
  const Reduction& reduction = launch.work.reduction;
  int mismatched_port = -1;
  bool carried = true;
#pragma unroll 1
  for (std::uint32_t offset = thread * kPackBytes; carried && offset < move.bytes;
       offset += kLaneThreads * kPackBytes) {
    const Pack input =
        contains(move.sources, move.own_port) ? load_input(move, reduction, offset) : Pack{};
    const PacketAccess access{move, lane, launch, offset, input, mismatched_port};
    carried = with_carried_type(
        move, reduction, [&]<class T>(T /*tag*/) { return carry<T>(access, move, reduction); });
  }
  if (mismatched_port >= 0)
    report_mismatch(launch.context.host_status, launch.ports.rank[mismatched_port]);
  return carried;
}

}  // namespace gangway::gpu
