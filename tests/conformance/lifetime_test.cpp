#include <thread>

#include "cli/process/child.h"
#include "support/batch.h"
#include "support/expect.h"
#include "support/machine.h"
#include "support/ranks.h"
#include "support/tenant.h"

// Groups, several communicators, leaving and aborting: on the GPU if there is one.

namespace gangway::test {
namespace {

using namespace nccl;

std::vector<Case> some_cases(int rank, int ranks, std::uint64_t seed) {
  return CaseMaker(rank, ranks, seed).many(40, 2 * kMiB);
}

TEST(Lifetime, NestedGroupsRunInOrderAtTheOutermostEnd) {
  in_ranks(isolated(3), [](cli::Rank& rank) {
    Batch batch(rank.device(), rank.rank(), 3, some_cases(rank.rank(), 3, 1));
    batch.prepare();
    EXPECT_EQ(ncclGroupStart(), kSuccess);
    for (std::size_t index = 0; index < batch.size(); ++index) {
      EXPECT_EQ(ncclGroupStart(), kSuccess);
      batch.submit(index, rank.comm(), rank.device().stream());
      EXPECT_EQ(ncclGroupEnd(), kSuccess);
    }
    EXPECT_EQ(ncclGroupEnd(), kSuccess);
    batch.check();
  });
}

TEST(Lifetime, CommunicatorsShareNothing) {
  in_processes(isolated(2), [](const Process& process) {
    std::array<Comm, 3> comms{};
    for (Comm& comm : comms) {
      ASSERT_EQ(ncclCommInitRank(&comm, 2, process.next_id(), process.rank), kSuccess);
    }
    Batch batch(process.device, process.rank, 2, some_cases(process.rank, 2, 2));
    batch.prepare();
    for (std::size_t index = 0; index < batch.size(); ++index) {
      batch.submit(index, comms.at(index % comms.size()), process.device.stream());
    }
    for (Comm comm : comms) EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
    batch.check();
  });
}

TEST(Lifetime, OneThreadDrivesSeveralRanks) {
  in_processes({}, [](const Process& process) {
    constexpr int kRanks = 3;
    std::array<Comm, kRanks> comms{};
    const std::array<int, kRanks> all_on_the_first_gpu{};
    ASSERT_EQ(ncclCommInitAll(comms.data(), kRanks, all_on_the_first_gpu.data()), kSuccess)
        << ncclGetLastError(nullptr);
    const char* method = nullptr;
    ASSERT_EQ(gangwayCommLink(comms[0], 0, nullptr, nullptr, &method, nullptr), kSuccess);
    EXPECT_STREQ(method, process.device.is_gpu() ? "same process" : "sealed memfd");

    std::vector<cli::Device> devices(kRanks);
    std::vector<Batch> batches;
    for (int rank = 0; rank < kRanks; ++rank) {
      devices[rank] = must(cli::Device::open(0));
      batches.emplace_back(devices[rank], rank, kRanks, some_cases(rank, kRanks, 3)).prepare();
    }
    for (std::size_t index = 0; index < batches[0].size(); ++index) {
      ncclGroupStart();
      for (int rank = 0; rank < kRanks; ++rank) {
        batches[rank].submit(index, comms[rank], devices[rank].stream());
      }
      ASSERT_EQ(ncclGroupEnd(), kSuccess);
    }
    for (const Batch& batch : batches) batch.check();
    for (Comm comm : comms) EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

// Its channel outlives it. A legacy IPC handle is the case in doubt, so a GPU runs sealed too.
TEST(Lifetime, ARankThatDidItsPartMayLeave) {
  std::vector<cli::Launch> launches{isolated(2)};
  if (has_gpu() && why_no_isolation().empty()) launches.push_back({2, cli::Isolation::kSealed});
  for (const cli::Launch& launch : launches) {
    in_ranks(launch, [](cli::Rank& rank) {
      if (rank.rank() == 1) std::this_thread::sleep_for(std::chrono::seconds(1));
      run_cases(rank, {{{.kind = Collective::Kind::kBroadcast, .root = 0, .count = 1000}}});
      ResultCode health = kInternalError;
      EXPECT_EQ(ncclCommGetAsyncError(rank.comm(), &health), kSuccess);
      EXPECT_EQ(health, kSuccess);
    });
  }
}

TEST(Lifetime, AbortEndsAWaitAndANewCommunicatorWorks) {
  const auto broker = start_broker();
  for (const auto& trial : {std::pair{"", std::size_t{4}}, {"", 4 * kMiB}, {"relay", 4 * kMiB}}) {
    if (*trial.first != '\0' && !has_gpu()) continue;
    const ScopedVariable route("GANGWAY_REQUIRE", trial.first);
    const std::size_t count = trial.second;
    const cli::Pipe aborted = must(cli::Pipe::open());
    in_processes(isolated(2, broker.get()), [&](const Process& process) {
      Comm comm = nullptr;
      ASSERT_EQ(ncclCommInitRank(&comm, 2, process.next_id(), process.rank), kSuccess);
      if (process.rank == 0) {
        const cli::Buffer buffer = must(process.device.allocate(count * sizeof(float)));
        const std::jthread aborter([comm] {
          std::this_thread::sleep_for(std::chrono::milliseconds(300));
          EXPECT_EQ(ncclCommAbort(comm), kSuccess);
        });
        for (int call = 0; call < 3; ++call) {
          const Status submitted = cli::Library().submit(
              {.count = count}, buffer.get(), buffer.get(), comm, process.device.stream());
          EXPECT_EQ(submitted.has_value(), process.device.is_gpu());
        }
        must(process.device.synchronise());
        EXPECT_EQ(::write(aborted.write_end.get(), "x", 1), 1);
      } else {
        EXPECT_TRUE(poll_until({aborted.read_end.get(), POLLIN, 0}, kNever));
        EXPECT_EQ(ncclCommAbort(comm), kSuccess);
      }

      const cli::Library library;
      cli::Rank rank(library, process.device, {process.rank, 2});
      must(rank.join(process.next_id()));
      run_cases(rank, some_cases(process.rank, 2, 4));
    });
  }
}

TEST(Lifetime, RanksThatShareOnlyTheBrokerPassDescriptorsThroughIt) {
  SKIP_WITHOUT_ISOLATION();
  const auto broker = start_broker();
  in_ranks({2, cli::Isolation::kSealed, false, {}, broker->directory()}, [](cli::Rank& rank) {
    EXPECT_EQ(must(rank.links()).at(0).method,
              rank.device().is_gpu() ? "descriptor handle" : "sealed memfd");
    run_cases(rank, some_cases(rank.rank(), 2, 5));
  });
  EXPECT_EQ(report_of(broker->directory()).totals.introductions, 1);
}

TEST(Lifetime, OnTheCpuADeadPeerIsNamedOnEveryRank) {
  if (has_gpu()) GTEST_SKIP() << "the ranks would use the GPU, which does not watch its peers";
  in_processes(isolated(10), [](const Process& process) {
    Comm comm = nullptr;
    ASSERT_EQ(ncclCommInitRank(&comm, process.ranks, process.next_id(), process.rank), kSuccess);
    if (process.rank == 4) ::_exit(0);
    float value = 1;
    EXPECT_EQ(ncclAllReduce(&value, &value, 1, 7, 0, comm, nullptr), kRemoteError);
    EXPECT_TRUE(mentions(ncclGetLastError(comm), "[peer-lost]: rank 4 "));
    ResultCode health = kSuccess;
    EXPECT_EQ(ncclCommGetAsyncError(comm, &health), kSuccess);
    EXPECT_EQ(health, kRemoteError);
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

}  // namespace
}  // namespace gangway::test
