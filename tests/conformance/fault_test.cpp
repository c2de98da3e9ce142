#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <set>
#include <thread>

#include "socket/endpoint.h"
#include "support/calls.h"
#include "support/fault_round.h"
#include "support/killing.h"
#include "support/machine.h"
#include "support/network.h"

// Ranks that die, stop, leave, fork, or disagree: on the GPU if there is one.

namespace gangway::test {
namespace {

using namespace nccl;
using namespace std::chrono_literals;
using Kind = Collective::Kind;

// One call on a scratch buffer, whose result nobody looks at.
class Scratch {
 public:
  explicit Scratch(const cli::Device& device)
      : device_(device), buffer_(must(device.allocate(32 * kMiB))) {}

  Status submit(const Collective& call, Comm comm) const {
    return cli::Library().submit(call, buffer_.get(), buffer_.get() + 16 * kMiB, comm,
                                 device_.stream());
  }

  // The stream must stay where it is until the abort, and then go on.
  void abort_held(Comm comm) const {
    if (device_.is_gpu()) {
      EXPECT_FALSE(must(cuda::finishes_by(device_.stream(), after(100ms))));
    }
    EXPECT_EQ(ncclCommAbort(comm), kSuccess);
    must(device_.synchronise());
  }

 private:
  const cli::Device& device_;
  cli::Buffer buffer_;
};

constexpr Collective kSmall{.count = 4};
constexpr Collective kLarge{.count = kMiB};
constexpr Collective kFromRank1{.kind = Kind::kReceive, .peer = 1, .count = kMiB};
constexpr Collective kLittleFromRank1{.kind = Kind::kReceive, .peer = 1, .count = 4};

TEST(Killing, EverySurvivorNamesTheVictimAndNothingIsLeft) {
  SKIP_IF_EMULATED();
  SKIP_WITHOUT_ISOLATION();
  const std::uint64_t rounds = has_gpu() ? 8 : is_slow_build() ? 20 : 200;
  EXPECT_EQ(0, in_private_directories([&] {
              bool complained = false;
              for (std::uint64_t seed = 1; seed <= rounds; ++seed) {
                const KillRound round = run_kill_round(seed);
                for (const std::string& complaint : round.complaints) {
                  std::puts(text("{}: {}", round.story, complaint).c_str());
                  complained = true;
                }
              }
              return complained ? 1 : 0;
            }));
}

TEST(RandomFaults, EveryRankGetsItsResultOrANamedErrorAndNoneWithoutAFault) {
  SKIP_IF_EMULATED();
  SKIP_WITHOUT_SHAPING();
  const std::uint64_t rounds = is_slow_build() ? 6 : has_gpu() ? 12 : 40;
  for (std::uint64_t seed = 1; seed <= rounds; ++seed) {
    const FaultRound round = run_fault_round(seed);
    ASSERT_TRUE(round.complaints.empty()) << round.story << "\n"
                                          << gangway::join(round.complaints, "\n");
  }
}

class FaultsOnLink : public OnLink {};
INSTANTIATE_TEST_SUITE_P(, FaultsOnLink, OnLink::routes_and_sealed(), OnLink::name);

TEST_P(FaultsOnLink, AbortEndsAWaitAndANewCommunicatorWorks) {
  const Semaphore aborted;
  in_linked_processes(2, [&](const Process& process) {
    const Scratch scratch(process.device);
    for (const Collective& call : {kSmall, kLarge, kFromRank1, kLittleFromRank1}) {
      Comm comm = join(process);
      if (process.rank == 1) {
        aborted.wait();
        EXPECT_EQ(ncclCommAbort(comm), kSuccess);
        continue;
      }
      std::jthread aborter([comm] {
        std::this_thread::sleep_for(200ms);
        EXPECT_EQ(ncclCommAbort(comm), kSuccess);
      });
      for (int turn = 0; turn < 3; ++turn) {
        EXPECT_EQ(scratch.submit(call, comm).has_value(), process.device.is_gpu());
      }
      must(process.device.synchronise());
      aborter.join();
      aborted.post();
    }
    Comm comm = join(process);
    exercise(process.device, comm, 1, 10);
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

// Freeing the first one's memory would wait for the second one's call.
TEST(Faults, OneAbortDoesNotWaitForAnotherStuckCommunicator) {
  SKIP_WITHOUT_GPU();
  const Semaphore aborted;
  in_processes(isolated(2), [&](const Process& process) {
    const Scratch scratch(process.device);
    const std::array comms{join(process), join(process)};
    if (process.rank == 1) aborted.wait();
    for (Comm comm : comms) must(process.rank == 0 ? scratch.submit(kSmall, comm) : Status());
    for (Comm comm : comms) EXPECT_EQ(ncclCommAbort(comm), kSuccess);
    must(process.device.synchronise());
    aborted.post();
  });
}

bool is_of_the_pair(const Process& process) { return process.rank == 1 || process.rank == 5; }

// Rank 5's stream is stuck, and `join_again` fails once that rank has its memory, since rank 1 may
// not make a file as large as its own. Giving the memory back would wait for the stream.
void fail_behind_a_stuck_stream(const std::function<ResultCode(const Process&, Comm)>& join_again) {
  constexpr int kRanks = 9;
  const Semaphore joined;
  const Semaphore failed;
  for (const std::string route : {"host", "net", "direct"}) {
    // A real GPU's memory is no file.
    if (route == "direct" && !is_simulated()) continue;
    SCOPED_TRACE(route);
    const ScopedVariable required("GANGWAY_REQUIRE", route);
    in_processes({kRanks}, [&](const Process& process) {
      const Scratch scratch(process.device);
      Comm comm = join(process);
      if (process.rank == 1) {
        const rlimit small_files{kMiB, kMiB};
        std::signal(SIGXFSZ, SIG_IGN);
        EXPECT_EQ(::setrlimit(RLIMIT_FSIZE, &small_files), 0);
      }
      if (process.rank == 5) {
        for (int others = 1; others < kRanks; ++others) joined.wait();
        must(scratch.submit(kSmall, comm));
      } else {
        joined.post();
      }
      EXPECT_EQ(join_again(process, comm) != kSuccess, is_of_the_pair(process));
      if (is_of_the_pair(process)) {
        EXPECT_TRUE(
            mentions(ncclGetLastError(nullptr), route == "direct" ? "OUT_OF_MEMORY" : "ulimit -f"));
      }
      if (process.rank != 5) {
        failed.wait();
        return void(ncclCommAbort(comm));
      }
      scratch.abort_held(comm);
      EXPECT_FALSE(mentions(read_small_file("/proc/self/maps").value(), "memfd:gangway"));
      failed.post(kRanks - 1);
    });
  }
}

TEST(Faults, AFirstLinkThatFailsDoesNotWaitForAStuckStream) {
  SKIP_WITHOUT_GPU();
  fail_behind_a_stuck_stream([](const Process& process, Comm comm) -> ResultCode {
    if (!is_of_the_pair(process)) return kSuccess;
    int untouched = 0;
    return process.rank == 1 ? ncclSend(&untouched, 1, kInt32, 5, comm, process.device.stream())
                             : ncclRecv(&untouched, 1, kInt32, 1, comm, process.device.stream());
  });
}

TEST(Faults, ASplitThatFailsDoesNotWaitForAStuckStream) {
  SKIP_WITHOUT_GPU();
  fail_behind_a_stuck_stream([](const Process& process, Comm comm) {
    Comm pair = nullptr;
    return ncclCommSplit(comm, is_of_the_pair(process) ? 0 : -1, 0, &pair, nullptr);
  });
}

// Rank 2 makes no call, and hears of it all the same.
TEST_P(FaultsOnLink, ARankThatLeavesTooSoonIsNamedAndTheStreamIsHeld) {
  const Semaphore joined;
  in_linked_processes(3, [&](const Process& process) {
    const Scratch scratch(process.device);
    for (const Collective& call :
         {Collective{.kind = Kind::kBroadcast, .root = 1, .count = 4}, kFromRank1}) {
      Comm comm = join(process);
      if (process.rank == 1) {
        joined.wait();
        EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
        continue;
      }
      if (process.rank == 0) {
        scratch.submit(call, comm);
      } else {
        joined.post();
      }
      EXPECT_TRUE(mentions(await_failure(comm, kRemoteError),
                           "[peer-lost]: rank 1 destroyed its communicator"));
      EXPECT_FALSE(scratch.submit(kSmall, comm));
      process.rank == 0 ? scratch.abort_held(comm) : void(ncclCommAbort(comm));
    }
  });
}

// Rank 0 has sent all that it had to, and exits without a word while the others wait for rank 2.
// Only its two neighbours in the ring have its pulse, and they do not need it.
TEST(Faults, AStrangerWhoseSocketsOutliveItIsNamed) {
  SKIP_IF_EMULATED();
  constexpr int kRanks = 9;
  const Semaphore joined;
  const Semaphore noticed;
  const ScopedVariable patience("GANGWAY_INIT_TIMEOUT", "60");
  in_processes({kRanks}, [&](const Process& process) {
    const Scratch scratch(process.device);
    Comm comm = join(process);
    if (process.rank == 1) {
      for (int others = 1; others < kRanks; ++others) joined.wait();
      // Without the C library's handlers, the child keeps every socket open.
      if (::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) noticed.wait();
      ::_exit(0);
    }
    joined.post();
    if (process.rank == 5) scratch.submit(kFromRank1, comm);
    // The latter if it was called before it had quite ended.
    const std::string error = await_failure(comm, kRemoteError);
    EXPECT_TRUE(mentions(error, "rank 1 has ended") || mentions(error, "rank 1 closed")) << error;
    if (process.rank == 5) noticed.post();
    EXPECT_EQ(ncclCommAbort(comm), kSuccess);
  });
}

TEST(Faults, ARankThatEndsAfterItsPartIsNoFault) {
  in_processes(isolated(3), [](const Process& process) {
    Comm comm = join(process);
    Batch batch(process.device, process.rank, 3,
                {{{.kind = Kind::kReduce, .root = 1, .count = 100}}});
    batch.prepare();
    std::this_thread::sleep_for(std::array{200ms, 0ms, 1500ms}.at(process.rank));
    batch.submit_all(comm, process.device.stream());
    batch.check();
    if (process.rank == 0) ::_exit(::testing::Test::HasFailure() ? 1 : 0);
    EXPECT_EQ(state_of(comm), kSuccess) << ncclGetLastError(nullptr);
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

TEST(Faults, AStoppedRankDrawsAWarningAndThenFinishesCorrectly) {
  const ScopedVariable warning("GANGWAY_STALL_WARNING", "1");
  const ScopedVariable silence("GANGWAY_PEER_TIMEOUT", "1");
  const cli::Pipe errors = must(cli::Pipe::open());
  in_processes({2}, [&](const Process& process) {
    Comm comm = join(process);
    ::dup2(errors.write_end.get(), STDERR_FILENO);
    if (process.rank == 1) stop_for(2s);
    run_cases_on(process, comm, {{{.count = 1000}}});
    exercise(process.device, comm, 2);
    EXPECT_EQ(state_of(comm), kSuccess);
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
  ASSERT_TRUE(poll_until({errors.read_end.get(), POLLIN, 0}, Clock::now()));
  std::string said(4 * kKiB, '\0');
  said.resize(::read(errors.read_end.get(), said.data(), said.size()));
  EXPECT_TRUE(
      mentions(said, "rank 0 has waited 1 s for rank 1, which does not answer and may be stopped"));
}

TEST(Faults, OnlyATimeoutMakesASlowRankAnError) {
  const ScopedVariable timeout("GANGWAY_TIMEOUT", "1.5");
  in_processes(isolated(2), [](const Process& process) {
    const Scratch scratch(process.device);
    Comm comm = join(process);
    run_cases_on(process, comm, {{{.kind = Kind::kAllGather, .count = 7}}});
    if (process.rank == 0) scratch.submit(kSmall, comm);
    EXPECT_TRUE(
        mentions(await_failure(comm, kRemoteError),
                 "[call-timed-out]: rank 0 has waited 1.5 s for rank 1. Last call of rank 1: "
                 "collective 1 (ncclAllGather of 7 float32)"));
    process.rank == 0 ? scratch.abort_held(comm) : void(ncclCommAbort(comm));
  });
}

TEST(Faults, AMachineThatFallsSilentIsNamed) {
  SKIP_WITHOUT_ISOLATION();
  const ScopedVariable silence("GANGWAY_PEER_TIMEOUT", "1");
  const Semaphore joined;
  const Semaphore noticed;
  in_processes({2, cli::Isolation::kSealed}, [&](const Process& process) {
    const Scratch scratch(process.device);
    Comm comm = join(process);
    if (process.rank == 1) {
      joined.wait();
      ifreq down{};
      std::strcpy(down.ifr_name, "eth0");
      EXPECT_EQ(::ioctl(must(open_socket(AF_INET)).get(), SIOCSIFFLAGS, &down), 0);
      noticed.wait();
      return void(ncclCommAbort(comm));
    }
    joined.post();
    scratch.submit(kSmall, comm);
    EXPECT_TRUE(
        mentions(await_failure(comm, kRemoteError), "[peer-silent]: rank 1 cannot be reached"));
    scratch.abort_held(comm);
    noticed.post();
  });
}

struct Mismatch {
  std::vector<Collective> of_rank_0;
  std::vector<Collective> of_rank_1;  // Whose last call must never complete.
  const char* evidence;
};

TEST_P(FaultsOnLink, CallsThatDifferAreAnErrorOnEveryRank) {
  const auto broadcast = [](int root) {
    return Collective{.kind = Kind::kBroadcast, .root = root, .count = 4};
  };
  const auto send = [](std::size_t count) {
    return Collective{.kind = Kind::kSend, .peer = 1, .count = count};
  };
  const auto receive = [](std::size_t count, DataType type) {
    return Collective{.kind = Kind::kReceive, .type = type, .count = count};
  };
  const std::vector<Mismatch> mismatches{
      {{kSmall},
       {{.count = 5}},
       "collective 1 is ncclAllReduce of 4 float32, sum on rank 0, and ncclAllReduce of 5"},
      {{kLarge}, {{.type = DataType::kInt32, .count = kMiB}}, "ncclAllReduce of 1048576 int32"},
      {{kLarge}, {{.op = Operator::kMax, .count = kMiB}}, "max on rank 1"},
      {{kSmall}, {kLarge}, "1048576 float32, sum on rank 1"},
      {{kSmall}, {{.kind = Kind::kAllToAll, .count = 4}}, "ncclAlltoAll"},
      {{broadcast(1)}, {broadcast(0)}, "root 0 on rank 1"},
      // What rank 0 sent first is of the right shape for rank 1's second call.
      {{broadcast(0)}, {broadcast(1), broadcast(0)}, "collective 1 is ncclBroadcast"},
      {{send(4)}, {receive(kMiB, DataType::kFloat32)}, "ncclSend of 4 float32"},
      {{send(kMiB)}, {receive(4, DataType::kFloat32)}, "ncclRecv of 4 float32"},
      {{send(kMiB)}, {receive(kMiB, DataType::kInt32)}, "ncclRecv of 1048576 int32"}};
  in_linked_processes(2, [&](const Process& process) {
    const Scratch scratch(process.device);
    for (const auto& [of_rank_0, of_rank_1, evidence] : mismatches) {
      Comm comm = join(process);
      Status submitted;
      for (const Collective& call : process.rank == 0 ? of_rank_0 : of_rank_1) {
        submitted = scratch.submit(call, comm);
      }
      const std::string error = await_failure(comm, kInvalidUsage);
      EXPECT_TRUE(mentions(error, "[call-mismatch]"));
      EXPECT_TRUE(mentions(error, evidence));
      if (process.rank == 0) {
        EXPECT_EQ(ncclCommAbort(comm), kSuccess);
        continue;
      }
      EXPECT_TRUE(process.device.is_gpu() || !submitted);
      scratch.abort_held(comm);
    }
  });
}

TEST(Faults, AForkedChildHoldsNothingAndItsCommunicatorIsInert) {
  SKIP_IF_EMULATED();
  in_processes(isolated(2), [](const Process& process) {
    const auto descriptors = [] {
      std::multiset<std::string> targets;
      for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        std::error_code gone;
        const std::string target = std::filesystem::read_symlink(entry, gone);
        if (target.starts_with("socket:") || target.starts_with("/memfd:gangway")) {
          targets.insert(target);
        }
      }
      return targets;
    };
    const auto before = descriptors();
    Comm comm = join(process);
    EXPECT_NE(descriptors(), before);
    const pid_t child = ::fork();
    if (child == 0) {
      EXPECT_EQ(descriptors(), before);
      EXPECT_FALSE(mentions(read_small_file("/proc/self/maps").value(), "memfd:gangway"));
      float value = 1;
      EXPECT_EQ(ncclAllReduce(&value, &value, 1, 7, 0, comm, nullptr), kInvalidUsage);
      EXPECT_TRUE(mentions(ncclGetLastError(comm), "[forked]"));
      EXPECT_EQ(ncclCommAbort(comm), kSuccess);
      EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
      std::fflush(nullptr);
      ::_exit(::testing::Test::HasFailure() ? 1 : 0);
    }
    EXPECT_EQ(cli::wait_for(child), 0);
    exercise(process.device, comm, 3);
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

}  // namespace
}  // namespace gangway::test
