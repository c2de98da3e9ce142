#pragma once

#include "execute/fused/launch.h"
#include "execute/gpu/carry.cuh"
#include "execute/gpu/packing.cuh"
#include "execute/gpu/patience.cuh"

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
  int& stranger;  // Set to the port whose packets belong to another call.

  __device__ __forceinline__ bool load(int port, Pack (&packs)[1]) const {
    if (port == move.own_port) {
      packs[0] = input;
      return true;
    }
    const std::byte* address = lane.slots.from[port] + packet_offset(move.from_offset + offset);
    const std::uint32_t flag = packet_flag(lane.sequence[port], lane.tag);
    const Board board = launch.oversight.board;
    Patience patience;
    do {
      const auto packets = PackInPackets::load(address);
      if (packets.all_have(flag)) {
        packs[0] = packets.data();
        patience.end(board, launch.ports.rank[port]);
        return true;
      }
      const std::uint32_t difference = packets.first_flag() ^ flag;
      if (difference != 0 && (difference & kPacketCountMask) == 0) {
        stranger = port;
        return false;
      }
    } while (patience.lasts(board, launch.ports.rank[port]));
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
  int stranger = -1;
  bool carried = true;
#pragma unroll 1
  for (std::uint32_t offset = thread * kPackBytes; carried && offset < move.bytes;
       offset += kLaneThreads * kPackBytes) {
    const Pack input =
        contains(move.sources, move.own_port) ? load_input(move, reduction, offset) : Pack{};
    const PacketAccess access{move, lane, launch, offset, input, stranger};
    carried = with_carried_type(
        move, reduction, [&]<class T>(T /*tag*/) { return carry<T>(access, move, reduction); });
  }
  if (stranger >= 0) refuse(launch.oversight.board, launch.ports.rank[stranger]);
  return carried;
}

}  // namespace gangway::gpu
