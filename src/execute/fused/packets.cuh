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

  __device__ __forceinline__ std::uint32_t place(std::uint32_t section_offset) const {
    return (section_offset + offset) * kPacketExpansion - offset % kChunkGranule;
  }

  __device__ __forceinline__ bool load(int port, Pack (&packs)[1]) const {
    if (port == move.own_port) {
      packs[0] = load_input(move, launch.work.reduction, offset);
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
        refuse(board, launch.ports.rank[port]);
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

// False if the communicator was aborted while this thread waited.
__device__ __forceinline__ bool move_in_packets(const Move& move, const LaneSlots& lane,
                                                const FusedLaunch& launch, std::uint32_t thread) {
  const Reduction& reduction = launch.work.reduction;
  if (thread * kPackBytes >= move.bytes) return true;
  return with_carried_type(move, reduction, [&]<class T>(T /*tag*/) {
#pragma unroll 1
    for (std::uint32_t offset = thread * kPackBytes; offset < move.bytes;
         offset += kLaneThreads * kPackBytes) {
      if (!carry<T>(PacketAccess{move, lane, launch, offset}, move, reduction)) {
        return false;
      }
    }
    return true;
  });
}

}  // namespace gangway::gpu
