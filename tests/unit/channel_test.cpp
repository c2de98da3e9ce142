#include <gtest/gtest.h>

#include <set>

#include "channel/layout.h"
#include "channel/packet.h"

namespace gangway::test {
namespace {

TEST(Channel, CountersCompareAcrossTheirWrap) {
  EXPECT_TRUE(has_reached(2, UINT32_MAX));
  EXPECT_FALSE(has_reached(UINT32_MAX, 2));
  const Layout layout{.slots = 4};
  EXPECT_TRUE(has_reached(0, layout.freed_before(3)));
  EXPECT_FALSE(has_reached(0, layout.freed_before(4)));
}

TEST(Channel, SlotsTileTheInboxAfterTheSignals) {
  const Layout layout{.lanes = 3, .slots = 2, .packet_slot_bytes = 256, .bulk_slot_bytes = 1024};
  std::vector<std::byte> inbox(layout.bytes());
  std::byte* next = inbox.data() + kSignalBytes;
  for (const Protocol protocol : {Protocol::kPackets, Protocol::kBulk}) {
    for (std::uint32_t index = 0; index < 6; ++index) {
      EXPECT_EQ(layout.slot(inbox.data(), protocol, index / 2, 10 + index % 2), next);
      next += protocol == Protocol::kBulk ? 1024 : 256;
    }
  }
  EXPECT_EQ(next, inbox.data() + inbox.size());
}

// Any flag written since a slot's last scrub may still lie somewhere in it.
TEST(Channel, NoStalePacketCanPassForANewOne) {
  for (const std::uint32_t slots : {2, 4, 8}) {
    std::vector<std::set<std::uint32_t>> lying_in(slots, {0});
    std::uint32_t sequence = UINT32_MAX - 3 * kPacketFlagCycle;
    for (std::uint32_t sent = 0; sent < 6 * kPacketFlagCycle; ++sent, ++sequence) {
      std::set<std::uint32_t>& flags = lying_in[sequence % slots];
      ASSERT_TRUE(flags.insert(packet_flag(sequence, ~sequence) & kPacketCountMask).second)
          << sequence;
      if (scrubs_slot_after(sequence, slots)) flags = {0};
    }
  }
}

}  // namespace
}  // namespace gangway::test
