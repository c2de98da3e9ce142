#include "support/killing.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/settings.h"
#include "socket/endpoint.h"
#include "support/calls.h"
#include "support/machine.h"

namespace gangway::test {
namespace {

constexpr int kMostRanks = 9;
constexpr unsigned kSecondsUntilHung = 60;

enum class Child { kNone, kForked, kClonedBehindOurBack };

bool is_on_network(std::uint64_t seed) { return seed % 5 == 0; }

struct Fate {
  int ranks;
  int victim;
  bool early;  // The delay counts from the start of init, and otherwise from its end.
  std::chrono::microseconds delay;
  Child child;

  static Fate draw(std::uint64_t seed) {
    std::mt19937_64 random(seed);
    const int ranks = random() % 12 == 0 ? kMostRanks : 2 + static_cast<int>(random() % 3);
    const bool early = random() % 2 == 0;
    const std::uint64_t longest = (has_gpu()             ? 30'000
                                   : is_on_network(seed) ? 15'000
                                                         : 2'000) *
                                  ranks;
    return {ranks, static_cast<int>(random() % ranks), early,
            std::chrono::microseconds(random() % longest),
            static_cast<Child>(random() % (early ? 2 : 3))};
  }
};

// In memory that all of the round's processes share.
struct Record {
  struct Survivor {
    Deadline noticed;
    Deadline freed;
    bool in_init;
    std::array<char, 2048> error;
  };

  nccl::Id id;
  std::atomic<int> ready;
  std::atomic<pid_t> child;
  Deadline killed;
  std::array<Survivor, kMostRanks> survivors;
};

[[noreturn]] void die_later(const Fate& fate, Record& record) {
  std::this_thread::sleep_for(fate.delay);
  if (fate.child != Child::kNone) {
    // Without the C library's handlers, the child keeps every socket open.
    const auto child = static_cast<pid_t>(
        fate.child == Child::kForked ? ::fork() : ::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    if (child == 0) {
      while (true) ::syscall(SYS_ppoll, nullptr, 0, nullptr, nullptr, 0);
    }
    record.child = child;
  }
  record.killed = Clock::now();
  ::kill(::getpid(), SIGKILL);
  std::abort();
}

int run_rank(const Fate& fate, Record& record, int rank, std::size_t ballast_bytes) {
  ::alarm(kSecondsUntilHung);
  const Bytes ballast(rank == fate.victim ? ballast_bytes : 0, std::byte{1});
  const cli::Device device = must(cli::Device::open(rank));
  Batch batch(device, rank, fate.ranks,
              CaseMaker(rank, fate.ranks, fate.delay.count())
                  .many(12, device.is_gpu() ? 2 * kMiB : 256 * kKiB),
              Example::Data::kExact);
  if (rank == 0) must(cli::Library().check(nccl::ncclGetUniqueId(&record.id)));
  for (++record.ready; record.ready < fate.ranks;) std::this_thread::yield();
  const auto start_dying = [&](bool now) {
    if (now && rank == fate.victim) {
      std::thread(die_later, std::cref(fate), std::ref(record)).detach();
    }
  };

  Record::Survivor& own = record.survivors.at(rank);
  nccl::Comm comm = nullptr;
  try {
    start_dying(fate.early);
    own.in_init = true;
    must(cli::Library().check(nccl::ncclCommInitRank(&comm, fate.ranks, record.id, rank)));
    own.in_init = false;
    start_dying(!fate.early);
    // Whatever the stream gets through must be right.
    for (std::uint64_t turn = 0; !::testing::Test::HasFailure(); ++turn) {
      batch.prepare(turn);
      batch.submit_all(comm, device.stream());
      must(await_stream(device, comm));
      batch.check();
    }
  } catch (const std::runtime_error& error) {
    own.noticed = Clock::now();
    std::snprintf(own.error.data(), own.error.size(), "%s", error.what());
  }
  nccl::ncclCommAbort(comm);
  must(device.synchronise());
  own.freed = Clock::now();
  return ::testing::Test::HasFailure() ? 1 : 0;
}

bool names_victim(const std::string& error, int victim) {
  std::vector<std::string> ways;
  for (const char* way :
       {" has ended", " closed its", " no longer answers", ", which holds", " of "}) {
    ways.push_back(text("rank {}{}", victim, way));
  }
  if (victim == 0) ways.insert(ways.end(), {"usually rank 0", "check that rank 0"});
  return std::ranges::any_of(
      ways, [&](const std::string& way) { return error.find(way) != std::string::npos; });
}

void judge_survivor(const Record& record, int rank, int victim, KillRound& round) {
  const Record::Survivor& survivor = record.survivors.at(rank);
  const std::string error = survivor.error.data();
  if (!names_victim(error, victim)) {
    round.complaints.push_back(text("rank {} said: {}", rank, error));
  }
  const auto seconds = [](Clock::duration time) {
    return std::chrono::duration<double>(time).count();
  };
  round.during_init |= survivor.in_init;
  round.never_joined |= error.find("did not join") != std::string::npos;
  round.seconds_to_notice =
      std::max(round.seconds_to_notice, seconds(survivor.noticed - record.killed));
  round.seconds_to_abort =
      std::max(round.seconds_to_abort, seconds(survivor.freed - survivor.noticed));
}

}  // namespace

KillRound run_kill_round(std::uint64_t seed, std::size_t ballast_bytes) {
  const Fate fate = Fate::draw(seed);
  const ScopedVariable route("GANGWAY_REQUIRE", is_on_network(seed) ? "net" : "");
  KillRound round;
  round.story = text("seed {}: rank {} of {} dies {} us after the {} of init, child {}", seed,
                     fate.victim, fate.ranks, fate.delay.count(), fate.early ? "start" : "end",
                     static_cast<int>(fate.child));
  void* memory =
      ::mmap(nullptr, sizeof(Record), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Record& record = *std::construct_at(static_cast<Record*>(memory));
  std::vector<pid_t> pids(fate.ranks);
  for (int rank = 0; rank < fate.ranks; ++rank) {
    pids[rank] =
        must(cli::start_child([&] { return run_rank(fate, record, rank, ballast_bytes); }));
  }
  for (int rank = 0; rank < fate.ranks; ++rank) {
    const int status = cli::wait_for(pids[rank]);
    if (status != (rank == fate.victim ? 128 + SIGKILL : 0)) {
      round.complaints.push_back(text("rank {} ended with status {}", rank, status));
    }
  }
  for (int rank = 0; rank < fate.ranks; ++rank) {
    if (rank != fate.victim) judge_survivor(record, rank, fate.victim, round);
  }
  if (record.child > 0) ::kill(record.child, SIGKILL);
  ::munmap(memory, sizeof(Record));

  for (const std::string& directory :
       {setting::kDirectory.value(), std::string("/dev/shm"), std::string("/tmp")}) {
    for (const auto& entry : std::filesystem::directory_iterator(directory)) {
      if (!entry.is_socket() || !entry.path().filename().string().starts_with("gangway")) continue;
      round.complaints.push_back(entry.path().string() + " was left behind");
      std::filesystem::remove(entry.path());
    }
  }
  return round;
}

int in_private_directories(const std::function<int()>& body) {
  const ScopedVariable patience("GANGWAY_INIT_TIMEOUT", has_gpu() || is_slow_build() ? "5" : "2");
  return launch_job({1, cli::Isolation::kContainer}, [&](int /*rank*/) { return body(); });
}

}  // namespace gangway::test
