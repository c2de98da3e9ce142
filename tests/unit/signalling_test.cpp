#include "execute/cpu/signalling.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

namespace gangway::test {
namespace {

constexpr int kMoreRanksThanCores = CPU_SETSIZE + 1;

// A spin sees at once a signal that has come, so this shows whether one is made.
bool spins(Spinner& spinner) {
  Signal come{1, 0};
  return spinner.sees(come, 1);
}

int waits_until_it_spins(Spinner& spinner) {
  int waits = 0;
  while (waits < 1000 && !spins(spinner)) ++waits;
  return waits;
}

TEST(Spinner, PausesAfterSpinsInVainAndRecovers) {
  Spinner spinner(1);
  Signal never{};
  EXPECT_FALSE(spinner.sees(never, 1));
  EXPECT_TRUE(spins(spinner)) << "one late rank is no reason to stop";

  for (int wait = 0; wait < 1000; ++wait) EXPECT_FALSE(spinner.sees(never, 1));
  const int pause = waits_until_it_spins(spinner);
  EXPECT_GT(pause, 0);
  EXPECT_LT(pause, 256);
  for (int wait = 0; wait < 10; ++wait) EXPECT_TRUE(spins(spinner));
  EXPECT_FALSE(spinner.sees(never, 1));
  EXPECT_TRUE(spins(spinner));
}

TEST(Spinner, ARankThatIsBoundToACoreSpins) {
  std::jthread([] {
    cpu_set_t cores{};
    CPU_SET(::sched_getcpu(), &cores);
    ASSERT_EQ(::sched_setaffinity(0, sizeof cores, &cores), 0);
    Spinner spinner(2);
    EXPECT_TRUE(spins(spinner));
  }).join();
}

TEST(Spinner, RanksThatOutnumberTheirCoresDoNotSpin) {
  cpu_set_t cores{};
  if (::sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < 2) {
    GTEST_SKIP() << "this needs two cores";
  }
  Spinner spinner(kMoreRanksThanCores);
  EXPECT_FALSE(spins(spinner));
}

}  // namespace
}  // namespace gangway::test
