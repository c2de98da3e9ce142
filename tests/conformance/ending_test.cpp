#include "support/ending.h"

#include <csignal>
#include <thread>

#include "support/machine.h"
#include "support/message.h"
#include "support/network.h"

// A rank whose stream has finished may end at once, in any way, and nobody loses data or gets an
// error. In each job the last rank stays, and every other rank ends in a way of its own.

namespace gangway::test {
namespace {

using namespace nccl;
using namespace std::chrono_literals;

constexpr int kStayer = kEndings;
// Longer than a rank that has gone may be awaited.
constexpr auto kPastTheGrace = 1200ms;

void expect_no_error_follows(Comm comm) {
  std::this_thread::sleep_for(kPastTheGrace);
  EXPECT_EQ(state_of(comm), kSuccess) << ncclGetLastError(comm);
  EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
}

void pass_messages_and_end(const Process& process, bool senders_end, std::size_t bytes) {
  Comm comm = join(process);
  for (int other = 0; other < kEndings; ++other) {
    if (process.rank != other && process.rank != kStayer) continue;
    const auto [from, to] = senders_end ? std::pair(other, kStayer) : std::pair(kStayer, other);
    TestMessage(process, from, to, bytes).pass(comm);
  }
  if (process.rank != kStayer) end_process(static_cast<Ending>(process.rank), {&comm, 1});
  expect_no_error_follows(comm);
}

class EndingOnLink : public OnLink {};
INSTANTIATE_TEST_SUITE_P(, EndingOnLink, OnLink::routes_and_sealed(), OnLink::name);

TEST_P(EndingOnLink, LargeSendsArriveHoweverTheirSendersEnd) {
  in_linked_processes(kStayer + 1, [](const Process& process) {
    pass_messages_and_end(process, /*senders_end=*/true, 3 * kMiB + 5);
  });
}

TEST_P(EndingOnLink, WhatWasSentIsThereForAReceiverThatComesAfterTheSendersHaveGone) {
  const Semaphore ending;
  in_linked_processes(kStayer + 1, [&](const Process& process) {
    Comm comm = join(process);
    if (process.rank != kStayer) {
      TestMessage(process, process.rank, kStayer, 100 * kKiB).pass(comm);
      ending.post();
      end_process(static_cast<Ending>(process.rank), {&comm, 1});
    }
    for (int other = 0; other < kEndings; ++other) ending.wait();
    std::this_thread::sleep_for(kPastTheGrace);
    for (int from = 0; from < kEndings; ++from) {
      TestMessage(process, from, kStayer, 100 * kKiB).pass(comm);
    }
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

TEST(Ending, ABroadcastArrivesHoweverItsRootEnds) {
  const ScopedVariable route("GANGWAY_REQUIRE", "net");
  for (int ending = 0; ending < kEndings; ++ending) {
    SCOPED_TRACE(kEndingNames.at(ending));
    in_processes({2}, [&](const Process& process) {
      Comm comm = join(process);
      run_cases_on(process, comm, {{{.kind = Collective::Kind::kBroadcast, .count = kMiB}}});
      end_process(static_cast<Ending>(ending), {&comm, 1});
    });
  }
}

// A receiver's last acknowledgement can be lost with it, which must not become its sender's error.
TEST(Ending, NothingIsLostOnASlowOrLossyLink) {
  SKIP_WITHOUT_SHAPING();
  const ScopedVariable route("GANGWAY_REQUIRE", "net");
  for (const auto shape : {slow_down_link, make_link_lossy}) {
    for (const bool senders_end : {true, false}) {
      SCOPED_TRACE(text("{}, {} end", shape == slow_down_link ? "slow" : "lossy",
                        senders_end ? "senders" : "receivers"));
      in_processes({kStayer + 1, cli::Isolation::kSealed}, [&](const Process& process) {
        shape();
        pass_messages_and_end(process, senders_end, senders_end ? 600 * kKiB : 100 * kKiB);
      });
    }
  }
}

TEST(Ending, RankZeroMayEndAsSoonAsASplitHasLeftItOut) {
  SKIP_WITHOUT_SHAPING();
  in_processes({4, cli::Isolation::kSealed}, [](const Process& process) {
    make_link_lossy();
    Comm comm = join(process);
    Comm rest = nullptr;
    must(cli::Library().check(ncclCommSplit(comm, process.rank == 0 ? -1 : 0, 0, &rest, nullptr)));
    if (process.rank == 0) end_process(Ending::kImmediateExit, {});
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
    exercise(process.device, rest, 1, 4, 4 * kKiB);
    EXPECT_EQ(ncclCommDestroy(rest), kSuccess);
  });
}

TEST(Ending, ASendersLastDataWaitsForABrokerThatIsStopped) {
  SKIP_WITHOUT_GPU();
  const auto broker = start_broker();
  const ScopedVariable route("GANGWAY_REQUIRE", "relay");
  const Semaphore joined;
  const Semaphore stopped;
  in_processes({2, cli::Isolation::kNone, false, {}, broker->directory()},
               [&](const Process& process) {
                 Comm comm = join(process);
                 const TestMessage message(process, 0, 1, kMiB);
                 if (process.rank == 0) {
                   joined.post();
                   stopped.wait();
                   message.pass(comm);
                   end_process(Ending::kImmediateExit, {});
                 }
                 joined.wait();
                 EXPECT_EQ(::kill(broker->pid(), SIGSTOP), 0);
                 stopped.post();
                 const std::jthread resumer([&] {
                   std::this_thread::sleep_for(2 * kPastTheGrace);
                   ::kill(broker->pid(), SIGCONT);
                 });
                 message.pass(comm);
                 EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
               });
}

}  // namespace
}  // namespace gangway::test
