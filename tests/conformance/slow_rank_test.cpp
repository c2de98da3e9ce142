#include <thread>

#include "support/machine.h"
#include "support/message.h"

// A rank that is alive is only slow. Beyond 8 ranks, each of these calls has to connect to it
// first.

namespace gangway::test {
namespace {

using namespace nccl;
using namespace std::chrono_literals;

constexpr int kNine = 9;
constexpr int kSlowRank = 4;

struct FirstContact {
  const char* name;
  // Made by every rank. Some wait for the slow one, rank 0 among them.
  void (*call)(const Process& process, Comm comm);
};

std::ostream& operator<<(std::ostream& out, const FirstContact& contact) {
  return out << contact.name;
}

// The slow rank is the caller of one pair, and is called by the other.
void first_sends(const Process& process, Comm comm) {
  for (const auto& [from, to] : {std::pair(0, kSlowRank), std::pair(kSlowRank, 7)}) {
    if (process.rank == from || process.rank == to) TestMessage(process, from, to, 999).pass(comm);
  }
}

void first_all_to_all(const Process& process, Comm comm) {
  run_cases_on(process, comm, {{{.kind = Collective::Kind::kAllToAll, .count = 33}}});
}

// Unlike an all-to-all, it leaves the slow rank's neighbours in the ring nothing to wait for.
void first_gather(const Process& process, Comm comm) {
  run_cases_on(process, comm, {{{.kind = Collective::Kind::kGather, .count = 33}}});
}

void use_and_destroy(const Process& process, Comm part) {
  exercise(process.device, part, 1, 3, kKiB);
  EXPECT_EQ(ncclCommDestroy(part), kSuccess);
}

void split_in_two(const Process& process, Comm comm) {
  Comm part = nullptr;
  must(cli::Library().check(ncclCommSplit(comm, process.rank % 2, 0, &part, nullptr)));
  use_and_destroy(process, part);
}

void shrink_by_one(const Process& process, Comm comm) {
  constexpr int kLeftOut = 6;
  if (process.rank == kLeftOut) return;
  Comm part = nullptr;
  must(cli::Library().check(ncclCommShrink(comm, &kLeftOut, 1, &part, nullptr, 0)));
  use_and_destroy(process, part);
}

class StoppedRank : public ::testing::TestWithParam<FirstContact> {};

class AbsentRank : public ::testing::TestWithParam<FirstContact> {
 protected:
  void expect_error(const Process& process, Comm comm, const char* evidence) const {
    try {
      GetParam().call(process, comm);
      EXPECT_NE(process.rank, 0) << "the call succeeded";
    } catch (const std::runtime_error& error) {
      EXPECT_TRUE(process.rank != 0 || mentions(error.what(), evidence)) << error.what();
    }
  }
};

// The stop outlasts every limit but GANGWAY_TIMEOUT, and two handshakes.
TEST_P(StoppedRank, IsWaitedFor) {
  SKIP_WITHOUT_ISOLATION();
  const ScopedVariable silence("GANGWAY_PEER_TIMEOUT", "3");
  const Semaphore stopping;
  // Only by TCP on the CPU, and by Unix sockets on a GPU.
  const auto isolation = has_gpu() ? cli::Isolation::kContainer : cli::Isolation::kSealed;
  in_processes({kNine, isolation}, [&](const Process& process) {
    Comm comm = join(process);
    const ScopedVariable init_timeout("GANGWAY_INIT_TIMEOUT", "0.001");
    if (process.rank == kSlowRank) {
      stopping.post(kNine - 1);
      stop_for(11s);
    } else {
      stopping.wait();
    }
    GetParam().call(process, comm);
    EXPECT_EQ(state_of(comm), kSuccess) << ncclGetLastError(comm);
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

TEST_P(AbsentRank, IsNamedAtTheTimeout) {
  const ScopedVariable timeout("GANGWAY_TIMEOUT", "4");
  const Semaphore ended;
  const Semaphore all_ended;
  in_processes({kNine}, [&](const Process& process) {
    Comm comm = join(process);
    if (process.rank == kSlowRank) {
      for (int other = 1; other < kNine; ++other) ended.wait();
      all_ended.post(kNine - 1);
    } else {
      // A shrink numbers its ranks afresh, which leaves this one's number as it was.
      expect_error(process, comm, "rank 4");
      EXPECT_TRUE(process.rank != 0 || mentions(ncclGetLastError(comm), "[call-timed-out]"));
      ended.post();
      all_ended.wait();
    }
    EXPECT_EQ(ncclCommAbort(comm), kSuccess);
  });
}

TEST_P(AbsentRank, DoesNotHoldUpAnAbort) {
  const Semaphore aborted;
  in_processes({kNine}, [&](const Process& process) {
    Comm comm = join(process);
    if (process.rank == kSlowRank) {
      for (int other = 1; other < kNine; ++other) aborted.wait();
      return void(ncclCommAbort(comm));
    }
    std::jthread aborter([&] {
      std::this_thread::sleep_for(700ms);
      EXPECT_EQ(ncclCommAbort(comm), kSuccess);
    });
    expect_error(process, comm, "aborted");
    aborter.join();
    aborted.post();
  });
}

constexpr FirstContact kFirstSends{"send", first_sends};
constexpr FirstContact kSplit{"split", split_in_two};
constexpr FirstContact kShrink{"shrink", shrink_by_one};

INSTANTIATE_TEST_SUITE_P(SlowRanks, StoppedRank,
                         ::testing::Values(kFirstSends,
                                           FirstContact{"all_to_all", first_all_to_all}, kSplit,
                                           kShrink),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(SlowRanks, AbsentRank,
                         ::testing::Values(kFirstSends, FirstContact{"gather", first_gather},
                                           kSplit, kShrink),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace gangway::test
