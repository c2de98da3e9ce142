#pragma once

#include "channel/memory.cuh"
#include "channel/packet.h"
#include "plan/cut.h"

// One pack as four packets. A granule's first halves come before its second halves, so that each
// store instruction of a warp fills whole cache lines.

namespace gangway::gpu {

// Where in a slot the pack at this offset of the payload lies.
__device__ __forceinline__ std::uint32_t packet_offset(std::uint32_t offset) {
  return offset * kPacketExpansion - offset % kChunkGranule;
}

__device__ __forceinline__ void store_as_packets(std::byte* address, std::uint32_t flag,
                                                 const Pack& pack) {
  const std::uint64_t high = std::uint64_t{flag} << 32;
  store_packets(address, {high | pack.words[0], high | pack.words[1]});
  store_packets(address + kChunkGranule, {high | pack.words[2], high | pack.words[3]});
}

// Loading is apart from looking, so that a thread can have several of these in flight.
struct PackInPackets {
  PacketPair low;
  PacketPair high;

  __device__ __forceinline__ static PackInPackets load(const std::byte* address) {
    return {load_packets(address), load_packets(address + kChunkGranule)};
  }

  __device__ __forceinline__ std::uint32_t first_flag() const {
    return static_cast<std::uint32_t>(low.first >> 32);
  }

  __device__ __forceinline__ bool all_have(std::uint32_t flag) const {
    const std::uint64_t wanted = std::uint64_t{flag} << 32;
    return ((low.first ^ wanted) | (low.second ^ wanted) | (high.first ^ wanted) |
            (high.second ^ wanted)) >>
               32 ==
           0;
  }

  __device__ __forceinline__ Pack data() const {
    return {{static_cast<std::uint32_t>(low.first), static_cast<std::uint32_t>(low.second),
             static_cast<std::uint32_t>(high.first), static_cast<std::uint32_t>(high.second)}};
  }
};

}  // namespace gangway::gpu
