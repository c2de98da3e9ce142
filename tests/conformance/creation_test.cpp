#include <thread>

#include "support/calls.h"
#include "support/machine.h"

// The ways of making a communicator other than the plain one.

namespace gangway::test {
namespace {

using namespace nccl;

void expect_place(Comm comm, int rank, int ranks) {
  int found = -1;
  EXPECT_EQ(ncclCommUserRank(comm, &found), kSuccess) << ncclGetLastError(nullptr);
  EXPECT_EQ(found, rank);
  EXPECT_EQ(ncclCommCount(comm, &found), kSuccess);
  EXPECT_EQ(found, ranks);
}

// Beyond a mesh, the ranks of a colour are strangers to each other.
class Creation : public ::testing::TestWithParam<int> {};

TEST_P(Creation, SplitOrdersEachColourByKey) {
  in_processes(isolated(GetParam()), [](const Process& process) {
    Comm parent = join(process);
    const int last = process.ranks - 1;
    Comm halves = parent;
    Comm all_but_first = parent;
    ncclGroupStart();
    EXPECT_EQ(ncclCommSplit(parent, process.rank % 2, -process.rank, &halves, nullptr), kSuccess);
    EXPECT_EQ(ncclCommSplit(parent, process.rank == 0 ? -1 : 7, 0, &all_but_first, nullptr),
              kSuccess);
    ASSERT_EQ(ncclGroupEnd(), kSuccess) << ncclGetLastError(nullptr);
    exercise(process.device, parent, 1, 5);
    EXPECT_EQ(ncclCommDestroy(parent), kSuccess);

    expect_place(halves, (last - process.rank) / 2, process.ranks / 2);
    exercise(process.device, halves, 2, 10);
    if (process.rank == 0) {
      EXPECT_EQ(all_but_first, nullptr);
    } else {
      expect_place(all_but_first, process.rank - 1, last);
      exercise(process.device, all_but_first, 3, 10);
    }
    for (Comm comm : {halves, all_but_first}) EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

// Two of them cut a ring in two.
TEST_P(Creation, ShrinkLeavesDeadRanksBehind) {
  const Semaphore joined;
  in_processes(isolated(GetParam()), [&](const Process& process) {
    Comm parent = join(process);
    const std::array dead{process.ranks / 2, 0};
    if (std::ranges::count(dead, process.rank) > 0) {
      for (int others = 0; others < process.ranks - 2; ++others) joined.wait();
      ::_exit(0);
    }
    joined.post(2);
    const cli::Buffer buffer = must(process.device.allocate(kKiB));
    ncclAllReduce(buffer.get(), buffer.get(), 4, kInt32, 0, parent, process.device.stream());
    EXPECT_TRUE(mentions(await_failure(parent, kRemoteError), "[peer-lost]"));

    Comm child = nullptr;
    ASSERT_EQ(ncclCommShrink(parent, dead.data(), 2, &child, nullptr, kShrinkAfterAbort), kSuccess)
        << ncclGetLastError(nullptr);
    must(process.device.synchronise());
    expect_place(child, process.rank - (process.rank > dead[0] ? 2 : 1), process.ranks - 2);
    exercise(process.device, child, 4, 10);
    EXPECT_EQ(ncclCommFinalize(parent), kSuccess);
    for (Comm comm : {parent, child}) EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

TEST_P(Creation, SplitAndShrinkNameADeadRankThatTheyNeed) {
  const Semaphore joined;
  const Semaphore done;
  in_processes(isolated(GetParam()), [&](const Process& process) {
    Comm parent = join(process);
    if (process.rank == 2) {
      for (int others = 1; others < process.ranks; ++others) joined.wait();
      ::_exit(0);
    }
    joined.post();
    Comm child = parent;
    EXPECT_EQ(ncclCommSplit(parent, 0, 0, &child, nullptr), kRemoteError);
    EXPECT_TRUE(mentions(ncclGetLastError(nullptr), "rank 2 "));
    EXPECT_EQ(child, nullptr);
    if (const int excluded = 1; process.rank != excluded) {
      EXPECT_EQ(ncclCommShrink(parent, &excluded, 1, &child, nullptr, 0), kRemoteError);
      EXPECT_TRUE(mentions(ncclGetLastError(nullptr), "rank 2 "));
    }
    // A rank that left early would be missed too.
    if (process.rank == 0) {
      for (int others = 2; others < process.ranks; ++others) done.wait();
    } else {
      done.post();
      const cli::Buffer buffer = must(process.device.allocate(kKiB));
      ncclBroadcast(buffer.get(), buffer.get(), 1, kInt32, 0, parent, process.device.stream());
      await_failure(parent, kRemoteError);
      ncclCommAbort(std::exchange(parent, nullptr));
    }
    EXPECT_EQ(ncclCommAbort(parent), kSuccess);
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, Creation, ::testing::Values(4, 10),
                         ::testing::PrintToStringParamName());

TEST(Creating, ARevokedCommunicatorEndsItsCallsAndCanStillBeSplit) {
  const Semaphore revoked;
  in_processes(isolated(2), [&](const Process& process) {
    Comm parent = join(process);
    const cli::Buffer buffer = must(process.device.allocate(kKiB));
    const auto submit = [&] {
      return ncclAllReduce(buffer.get(), buffer.get(), 4, kInt32, 0, parent,
                           process.device.stream());
    };
    std::jthread revoker([&] {
      if (process.rank == 1) revoked.wait();
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      EXPECT_EQ(ncclCommRevoke(parent, 1), kInvalidArgument);
      EXPECT_EQ(ncclCommRevoke(parent, 0), kSuccess);
      revoked.post();
    });
    if (process.rank == 0) submit();
    revoker.join();
    must(process.device.synchronise());
    EXPECT_EQ(state_of(parent), kSuccess);
    EXPECT_EQ(submit(), kInvalidUsage);
    EXPECT_EQ(ncclCommFinalize(parent), kInvalidArgument);

    Comm child = nullptr;
    ASSERT_EQ(ncclCommSplit(parent, 0, 0, &child, nullptr), kSuccess) << ncclGetLastError(nullptr);
    EXPECT_EQ(ncclCommDestroy(parent), kSuccess);
    exercise(process.device, child, 5);
    EXPECT_EQ(ncclCommDestroy(child), kSuccess);
  });
}

TEST(Creating, ANonBlockingCommunicatorNeverWaitsForItsPeers) {
  const Semaphore turn;
  in_processes(isolated(2), [&](const Process& process) {
    // Rank 1 follows only when rank 0's call has returned.
    const auto in_turn = [&](Comm& comm, const std::function<ResultCode()>& call) {
      if (process.rank == 1) turn.wait();
      EXPECT_EQ(call(), kInProgress);
      if (process.rank == 0) {
        EXPECT_EQ(state_of(comm), kInProgress);
        turn.post();
      }
      ASSERT_EQ(settled_state_of(comm), kSuccess) << ncclGetLastError(nullptr);
    };
    const ConfigLayout config{.blocking = 0};
    const Id id = process.next_id();
    Comm parent = nullptr;
    Comm child = nullptr;
    Comm grandchild = nullptr;
    in_turn(parent, [&] { return ncclCommInitRankConfig(&parent, 2, id, process.rank, &config); });
    in_turn(parent, [&] { return ncclCommSplit(parent, 0, 0, &child, nullptr); });
    in_turn(child, [&] {
      ncclGroupStart();
      EXPECT_EQ(ncclCommSplit(child, 0, 0, &grandchild, nullptr), kSuccess);
      return ncclGroupEnd();
    });
    for (Comm comm : {parent, child, grandchild}) {
      exercise(process.device, comm, 6, 10);
      EXPECT_EQ(ncclCommFinalize(comm), kSuccess);
      EXPECT_EQ(ncclCommFinalize(comm), kInvalidArgument);
      EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
    }
  });
}

// Rank 2 never comes.
TEST(Creating, AnInitCanBeAbortedAndTheOtherRanksHearOfIt) {
  for (const int quitter : {0, 1}) {
    const Semaphore started;
    in_processes(isolated(2), [&](const Process& process) {
      const ConfigLayout config{.blocking = 0};
      Comm comm = nullptr;
      ASSERT_EQ(ncclCommInitRankConfig(&comm, 3, process.next_id(), process.rank, &config),
                kInProgress);
      int ranks = 0;
      EXPECT_EQ(ncclCommCount(comm, &ranks), kInvalidArgument);
      if (process.rank == quitter) {
        started.wait();
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
      } else {
        started.post();
        EXPECT_TRUE(mentions(await_failure(comm, kRemoteError),
                             text("rank {} failed: the communicator was aborted", quitter)));
      }
      EXPECT_EQ(ncclCommAbort(comm), kSuccess);
    });
  }
}

TEST(Creating, ABlockingInitCanBeAbortedFromAnotherThread) {
  const ScopedVariable address("NCCL_COMM_ID", "127.0.0.1:29400");
  SKIP_WITHOUT_ISOLATION();
  in_processes(isolated(1), [](const Process& process) {
    Comm comm = nullptr;
    const std::jthread aborter([&] {
      while (std::atomic_ref(comm).load() == nullptr) std::this_thread::yield();
      Comm waiting = std::atomic_ref(comm).load();
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      EXPECT_EQ(ncclCommAbort(waiting), kSuccess);
    });
    // As rank 1, it calls a root that never starts.
    EXPECT_EQ(ncclCommInitRank(&comm, 2, process.next_id(), 1), kInvalidUsage);
    EXPECT_TRUE(mentions(ncclGetLastError(nullptr), "aborted"));
  });
}

TEST(Creating, ScalableInitNeedsOneOfItsIds) {
  SKIP_WITHOUT_ISOLATION();
  const Semaphore has_first;
  in_processes(isolated(2), [&](const Process& process) {
    std::array ids{process.next_id(), Id{}};
    process.rank == 1 ? has_first.post() : has_first.wait();
    ids[1] = process.next_id();
    Comm comm = nullptr;
    EXPECT_EQ(ncclCommInitRankScalable(&comm, 2, process.rank, 3, ids.data(), nullptr),
              kInvalidArgument);
    ASSERT_EQ(ncclCommInitRankScalable(&comm, 2, process.rank, 2, ids.data(), nullptr), kSuccess);
    exercise(process.device, comm, 7);
    for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
      EXPECT_NE(entry.path().extension(), ".sock");
    }
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

TEST(Creating, TheLeastMaxCtasHoldsForAllRanks) {
  in_processes(isolated(2), [](const Process& process) {
    const ConfigLayout config{.max_ctas = 1 + 6 * process.rank};
    Comm comm = join(process, &config);
    exercise(process.device, comm, 8);
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

}  // namespace
}  // namespace gangway::test
