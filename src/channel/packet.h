#pragma once

#include <cstdint>

#include "base/portable.h"

// Small messages travel as packets, as in NCCL's LL protocol: 4 bytes of data beside a 4-byte flag.
// An aligned 8-byte store is indivisible on NVLink and PCIe, so a receiver that sees the flag has
// the data, with no fence.
//
// Flags repeat, and a short message leaves older packets behind it in the slot. The receiver
// therefore scrubs each slot twice per cycle of flags. The cycle is short on purpose: every test of
// some length goes round it.

namespace gangway {

inline constexpr std::uint32_t kPacketExpansion = 2;
inline constexpr std::uint32_t kPacketFlagCycle = 1024;

// A flag's low bits count, and its high bits are those of the call's tag.
inline constexpr std::uint32_t kPacketCountMask = 2 * kPacketFlagCycle - 1;

// The count is never 0, which marks a scrubbed packet.
GW_PORTABLE std::uint32_t packet_flag(std::uint32_t sequence, std::uint32_t tag) {
  return (sequence % kPacketFlagCycle + 1) | (tag & ~kPacketCountMask);
}

GW_PORTABLE bool scrubs_slot_after(std::uint32_t sequence, std::uint32_t slots) {
  return sequence % (kPacketFlagCycle / 2) < slots;
}

}  // namespace gangway
