#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "base/transport_list.h"
#include "transfer/copier.h"

namespace gangway::test {
namespace {

using transfer::Copy;
using transfer::ListCopy;

TEST(ListOfCopies, IsCutIntoEvenSharesThatCoverEachByteOnce) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<Copy> copies(1 + random() % (transfer::Copier::kLongestList >> round % 12));
    std::uint64_t total = 0;
    // Laid end to end, so the pieces must be too. No address is used.
    const auto at = [](std::uint64_t offset) { return std::bit_cast<std::byte*>(offset + 4096); };
    for (Copy& copy : copies) {
      copy = {at(total), at(total + 3), random() % (std::uint64_t{1} << random() % 27)};
      total += copy.bytes;
    }
    std::vector<Copy> room(copies.size() + ListCopy::kMostBlocks);
    ListCopy launch{};
    const std::uint32_t blocks = transfer::share_among_blocks(copies, room.data(), launch);
    ASSERT_LE(blocks, ListCopy::kMostBlocks);
    ASSERT_LE(launch.first[blocks], room.size());

    std::uint64_t covered = 0;
    for (std::uint32_t block = 0; block < blocks; ++block) {
      const std::uint64_t before = covered;
      for (std::uint32_t index = launch.first[block]; index < launch.first[block + 1]; ++index) {
        ASSERT_EQ(room[index].to, at(covered));
        ASSERT_EQ(room[index].from, at(covered + 3));
        covered += room[index].bytes;
      }
      EXPECT_LE(covered - before, total / ListCopy::kMostBlocks + 256 * kKiB);
    }
    EXPECT_EQ(covered, total);
  }
}

TEST(UcxTls, GetsOurNameOnlyIfItListsTransportsForGpus) {
  EXPECT_EQ(ucx_tls_with_gangway("tcp,cuda_copy"), "tcp,cuda_copy,gangway");
  EXPECT_EQ(ucx_tls_with_gangway(" rc,cuda\r"), "rc,cuda,gangway");
  EXPECT_EQ(ucx_tls_with_gangway("tcp,\\cuda_copy"), "tcp,\\cuda_copy,gangway");
  for (const char* kept : {"", "all", "tcp,sm", "^cuda_ipc", "^gangway", "gangway,cuda"}) {
    EXPECT_EQ(ucx_tls_with_gangway(kept), std::nullopt) << kept;
  }
  for (const char* list : {"", "all", "^ib", "tcp,cuda"})
    EXPECT_FALSE(excludes_gangway(list)) << list;
  for (const char* list : {"tcp", "^cuda", "^gangway"}) EXPECT_TRUE(excludes_gangway(list)) << list;
}

}  // namespace
}  // namespace gangway::test
