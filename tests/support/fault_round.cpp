#include "support/fault_round.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/settings.h"
#include "support/ending.h"
#include "support/machine.h"
#include "support/message.h"
#include "support/network.h"

namespace gangway::test {
namespace {

using std::chrono::milliseconds;

constexpr int kLargestJob = 12;
constexpr unsigned kSecondsForARound = 120;

struct Way {
  const char* name;
  const char* required_route;
  cli::Isolation isolation;
  bool uses_network;
};

// The first three need no GPU.
constexpr std::array kWays{Way{"host", "host", cli::Isolation::kContainer, false},
                           Way{"net", "net", cli::Isolation::kSealed, true},
                           Way{"machines", "", cli::Isolation::kContainer, true},
                           Way{"direct", "direct", cli::Isolation::kContainer, false},
                           Way{"sealed direct", "direct", cli::Isolation::kSealed, true},
                           Way{"relay", "relay", cli::Isolation::kContainer, false}};

enum class Misdeed { kNone, kKilled, kLeavesTooSoon };

struct Script {
  explicit Script(std::uint64_t of_seed) : seed(of_seed), random(of_seed) {
    for (int rank = 0; rank < ranks; ++rank) {
      endings.push_back(static_cast<Ending>(below(kEndings)));
      machines.push_back(below(3));
    }
  }

  int below(std::size_t count) { return static_cast<int>(random() % count); }
  bool shapes() { return below(3) == 0 && way.uses_network && why_no_shaping().empty(); }

  std::uint64_t seed;
  std::mt19937_64 random;
  Way way = kWays.at(below(has_gpu() ? kWays.size() : 3));
  int ranks = 2 + below(kLargestJob - 1);
  bool slow = shapes();
  bool lossy = shapes();
  bool splits = below(3) == 0;
  // The stop and the misdeed come this long after their rank has begun this step.
  int stopped = below(2) == 0 ? below(ranks) : -1;
  int step_of_stop = below(4);
  milliseconds delay{below(40)};
  milliseconds stop_time{300 + below(1500)};
  Misdeed misdeed = below(4) > 0 ? Misdeed::kNone : static_cast<Misdeed>(1 + below(2));
  int culprit = below(ranks);
  int step_of_misdeed = 1 + below(3);
  // The last call leaves its sender nothing to wait for.
  int last_sender = below(ranks);
  int last_receiver = (last_sender + 1 + below(ranks - 1)) % ranks;
  std::vector<Ending> endings;
  std::vector<int> machines;
};

// In memory that all of the round's processes share.
struct Outcomes {
  struct OfRank {
    std::atomic<int> step = -1;
    int status = -1;
    std::array<char, 2048> error{};
  };

  nccl::Id id;
  std::atomic<int> ready;
  std::array<OfRank, kLargestJob> ranks;
};

void make_calls(const Script& script, const Process& process, std::vector<nccl::Comm>& comms,
                std::atomic<int>& step) {
  const auto begin_step = [&] {
    if (++step == script.step_of_misdeed && script.misdeed == Misdeed::kLeavesTooSoon &&
        process.rank == script.culprit) {
      end_process(script.endings[process.rank], comms);
    }
  };
  const auto run_some = [&](const Process& member, nccl::Comm comm, int calls) {
    const std::size_t most_bytes = script.slow || script.lossy ? 8 * kKiB : 512 * kKiB;
    Batch batch(member.device, member.rank, member.ranks,
                CaseMaker(member.rank, member.ranks, script.seed).many(calls, most_bytes),
                Example::Data::kExact);
    batch.prepare();
    try {
      batch.submit_all(comm, member.device.stream());
      must(await_stream(member.device, comm));
    } catch (const std::runtime_error&) {
      // Freeing the batch's memory would wait for the stream.
      for (nccl::Comm each : std::exchange(comms, {})) nccl::ncclCommAbort(each);
      throw;
    }
    batch.check();
  };

  begin_step();
  comms.push_back(join(process));
  begin_step();
  run_some(process, comms[0], 5);
  begin_step();
  if (script.splits) {
    nccl::Comm part = nullptr;
    must(cli::Library().check(nccl::ncclCommSplit(comms[0], process.rank % 2, 0, &part, nullptr)));
    comms.push_back(part);
    const int members = (process.ranks + 1 - process.rank % 2) / 2;
    run_some({process.rank / 2, members, process.device, nullptr}, part, 2);
  }
  begin_step();
}

int run_scripted_rank(const Script& script, Outcomes& outcomes, int rank) {
  ::alarm(kSecondsForARound);
  const cli::Device device = must(cli::Device::open(rank));
  if (rank == 0) must(cli::Library().check(nccl::ncclGetUniqueId(&outcomes.id)));
  const Process process{rank, script.ranks, device, [&] { return outcomes.id; }};
  const TestMessage last(process, script.last_sender, script.last_receiver, 400 * kKiB);
  for (++outcomes.ready; outcomes.ready < script.ranks;)
    std::this_thread::sleep_for(milliseconds(1));

  Outcomes::OfRank& own = outcomes.ranks.at(rank);
  std::vector<nccl::Comm> comms;
  try {
    make_calls(script, process, comms, own.step);
    if (rank == script.last_sender || rank == script.last_receiver) last.pass(comms[0]);
    for (nccl::Comm comm : comms) must(cli::Library().check(state_of(comm)));
  } catch (const std::runtime_error& error) {
    std::snprintf(own.error.data(), own.error.size(), "%s", error.what());
    end_process(Ending::kAbort, comms);
  }
  // Finalising reports a fault that comes later still.
  const bool may_finalise = script.misdeed == Misdeed::kNone;
  end_process(may_finalise ? script.endings[rank] : Ending::kDestroy, comms);
}

// Stays beside the rank in its container, to signal it and to learn how it ended.
int supervise_rank(const Script& script, Outcomes& outcomes, int rank) {
  if (std::string_view(script.way.name) == "machines") move_to_machine(script.machines[rank]);
  if (script.slow) slow_down_link();
  if (script.lossy) make_link_lossy();
  Outcomes::OfRank& own = outcomes.ranks.at(rank);
  const pid_t pid =
      must(cli::start_child([&] { return run_scripted_rank(script, outcomes, rank); }));
  const auto await_step = [&](int step) {
    for (siginfo_t ended{}; own.step < step && ended.si_pid == 0;) {
      std::this_thread::sleep_for(milliseconds(1));
      ::waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    }
    std::this_thread::sleep_for(script.delay);
  };
  if (rank == script.stopped) {
    await_step(script.step_of_stop);
    ::kill(pid, SIGSTOP);
    std::this_thread::sleep_for(script.stop_time);
    ::kill(pid, SIGCONT);
  }
  if (rank == script.culprit && script.misdeed == Misdeed::kKilled) {
    await_step(script.step_of_misdeed);
    ::kill(pid, SIGKILL);
  }
  own.status = cli::wait_for(pid);
  return 0;
}

FaultRound describe_round(const Script& script) {
  FaultRound round;
  round.features = {script.way.name, script.ranks > 8 ? "over 8 ranks" : "up to 8 ranks",
                    std::array{"no fault", "a rank is killed", "a rank leaves too soon"}.at(
                        static_cast<std::size_t>(script.misdeed))};
  for (const auto& [has, name] :
       {std::pair(script.slow, "slow"), std::pair(script.lossy, "lossy"),
        std::pair(script.splits, "split"), std::pair(script.stopped >= 0, "stop")}) {
    if (has) round.features.emplace_back(name);
  }
  round.story = text("seed {} ({} ranks: {}; culprit {} in step {}, stopped {} in step {})",
                     script.seed, script.ranks, gangway::join(round.features, ", "), script.culprit,
                     script.step_of_misdeed, script.stopped, script.step_of_stop);
  return round;
}

void judge_rank(const Script& script, const Outcomes::OfRank& outcome, int rank,
                FaultRound& round) {
  const bool was_killed = script.misdeed == Misdeed::kKilled && rank == script.culprit &&
                          outcome.status == 128 + SIGKILL;
  const std::string error = outcome.error.data();
  const bool is_named = std::ranges::any_of(cause::kAll, [&](const Cause* known) {
    return error.find(text("[{}]", known->id)) != std::string::npos;
  });
  if ((outcome.status == 0 || was_killed) &&
      (error.empty() || (is_named && script.misdeed != Misdeed::kNone))) {
    return;
  }
  round.complaints.push_back(text("rank {}, which was to {}, ended in step {} with status {}: {}",
                                  rank, kEndingNames.at(static_cast<int>(script.endings[rank])),
                                  outcome.step.load(), outcome.status, error));
}

}  // namespace

FaultRound run_fault_round(std::uint64_t seed) {
  const Script script(seed);
  FaultRound round = describe_round(script);
  const bool is_relayed = std::string_view(script.way.name) == "relay";
  const auto broker = is_relayed ? start_broker() : nullptr;
  const ScopedVariable route("GANGWAY_REQUIRE", script.way.required_route);
  // Shorter than most stops, where the link and the CPU's load allow that.
  const bool is_quick = !script.slow && !script.lossy && !has_gpu() && !is_slow_build();
  const ScopedVariable probe("GANGWAY_PROBE_TIMEOUT", is_quick ? "1" : "20");
  void* memory =
      ::mmap(nullptr, sizeof(Outcomes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Outcomes& outcomes = *std::construct_at(static_cast<Outcomes*>(memory));
  const int status = launch_job(
      {script.ranks, script.way.isolation, true, {}, is_relayed ? broker->directory() : ""},
      [&](int rank) { return supervise_rank(script, outcomes, rank); });
  if (status != 0) round.complaints.push_back(text("the job ended with status {}", status));
  for (int rank = 0; rank < script.ranks; ++rank) {
    judge_rank(script, outcomes.ranks.at(rank), rank, round);
  }
  ::munmap(memory, sizeof(Outcomes));
  return round;
}

}  // namespace gangway::test
