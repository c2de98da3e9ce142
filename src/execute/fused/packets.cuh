#pragma once

#include "channel/packet.h"
#include "execute/fused/launch.h"
#include "execute/gpu/carry.cuh"
#include "execute/gpu/patience.cuh"

namespace gangway::gpu {

// The slots of a lane's current phase, in shared memory.
struct LaneSlots {
  Slots slots;
  std::uint32_t sequence[kLaneEnds];
  std::uint32_t tag;
};

// One pack, which travels as four packets. A granule's first halves come before its second halves,
// so that each store instruction of a warp fills whole cache lines.
struct PacketAccess {
  static constexpr int kPacks = 1;

  const Move& move;
  const LaneSlots& lane;
  const FusedLaunch& launch;
  std::uint32_t offset;
  Pack input;
  int& stranger;  // Set to the port whose packets belong to another call.

  __device__ __forceinline__ std::uint32_t place(std::uint32_t section_offset) const {
    return (section_offset + offset) * kPacketExpansion - offset % kChunkGranule;
  }

  __device__ __forceinline__ bool load(int port, Pack (&packs)[1]) const {
    if (port == move.own_port) {
      packs[0] = input;
      return true;
    }
    const std::byte* address = lane.slots.from[port] + place(move.from_offset);
    const std::uint32_t flag = packet_flag(lane.sequence[port], lane.tag);
    const Board board = launch.oversight.board;
    Patience patience;
    do {
      const PacketPair low = load_packets(address);
      const PacketPair high = load_packets(address + kChunkGranule);
      const std::uint64_t packets[] = {low.first, low.second, high.first, high.second};
      bool arrived = true;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        arrived &= packets[i] >> 32 == flag;
        packs[0].words[i] = static_cast<std::uint32_t>(packets[i]);
      }
      if (arrived) {
        patience.end(board, launch.ports.rank[port]);
        return true;
      }
      const std::uint32_t difference = static_cast<std::uint32_t>(low.first >> 32) ^ flag;
      if (difference != 0 && (difference & kPacketCountMask) == 0) {
        stranger = port;
        return false;
      }
    } while (patience.lasts(board, launch.ports.rank[port]));
    return false;
  }

  __device__ __forceinline__ void store(int port, const Pack (&packs)[1]) const {
    if (port == move.own_port) return store_output(move, offset, packs[0]);
    std::byte* address = lane.slots.to[port] + place(move.to_offset);
    const std::uint64_t flag = std::uint64_t{packet_flag(lane.sequence[kMaxPorts + port], lane.tag)}
                               << 32;
    const auto& words = packs[0].words;
    store_packets(address, {flag | words[0], flag | words[1]});
    store_packets(address + kChunkGranule, {flag | words[2], flag | words[3]});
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
