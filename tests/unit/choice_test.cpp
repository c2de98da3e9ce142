#include "execute/choice.h"

#include "base/bytes.h"
#include "comm/budget.h"
#include "route/direct/direct.h"
#include "route/relay/relay.h"
#include "support/expect.h"

namespace gangway::test {
namespace {

Identity rank_on(std::uint8_t gpu, std::uint8_t process, bool under_mps = false) {
  return {"boot", {process}, 1, GpuIdentity{{gpu}, 132, under_mps}};
}

std::string choice_for(const std::vector<Identity>& ranks) {
  const ExecutorChoice choice = must(choose_executor(ranks));
  return text("{} {}", choice.name(), choice.blocks);
}

TEST(ExecutorChoice, KernelsPollOnlyWhereAllRanksRunAtOnce) {
  EXPECT_EQ(choice_for({rank_on(0, 0), rank_on(1, 1)}), "fused 32");
  EXPECT_EQ(choice_for({rank_on(0, 0), rank_on(0, 0)}), "fused 32");
  EXPECT_EQ(choice_for({rank_on(0, 0, true), rank_on(0, 1, true)}), "fused 32");
  EXPECT_EQ(choice_for({rank_on(0, 0, true), rank_on(0, 1)}), "stream 132");
  EXPECT_EQ(choice_for({rank_on(0, 0), rank_on(1, 1), rank_on(1, 2)}), "stream 132");
  EXPECT_EQ(choice_for({Identity(), Identity()}), "cpu 0");
}

TEST(ExecutorChoice, AllPollingBlocksFitOnASharedGpu) {
  EXPECT_EQ(choice_for(std::vector(8, rank_on(0, 0, true))), "fused 16");
  EXPECT_EQ(choice_for(std::vector(133, rank_on(0, 0, true))), "stream 132");
}

TEST(ExecutorChoice, ARankWithoutAGpuAmongOthersIsNamed) {
  const auto choice = choose_executor(std::vector{rank_on(0, 0), rank_on(1, 1), Identity()});
  ASSERT_EQ(cause_of(choice), "device-mismatch");
  EXPECT_TRUE(mentions(choice.error().detail, "rank 2 does not"));
}

TEST(ExecutorChoice, InboxesStayWithinTheBudgetForAnyRankCount) {
  for (const auto kind : {ExecutorChoice::Kind::kFused, ExecutorChoice::Kind::kStream}) {
    for (const int ranks : {2, 3, 4, 5, 6, 7, 8, 9, 1024}) {
      const int peers = Neighbourhood::plain(0, ranks).peers();
      for (const Route& route : {kDirectRoute, kRelayRoute}) {
        EXPECT_LE(peers * link_request({kind}, ranks, peers).sizes(route.traits).collectives,
                  96 * kMiB);
      }
    }
  }
}

TEST(ExecutorChoice, SoDoTheFifosOfAMesh) {
  for (int ranks = 2; ranks <= kMaxPorts; ++ranks) {
    const ExecutorChoice choice{ExecutorChoice::Kind::kFused};
    EXPECT_LE((ranks - 1) * link_request(choice, ranks, 1).sizes(kDirectRoute.traits).fifo,
              24 * kMiB);
  }
}

}  // namespace
}  // namespace gangway::test
