#include <map>

#include "support/calls.h"
#include "support/machine.h"
#include "support/network.h"

// Jobs on several machines, where each rank's is a letter.

namespace gangway::test {
namespace {

using namespace nccl;

void on_machines(const std::string& machines, const std::function<void(cli::Rank&)>& body) {
  in_processes(isolated(static_cast<int>(machines.size())), [&](const Process& process) {
    move_to_machine(machines[process.rank]);
    const cli::Library library;
    cli::Rank rank(library, process.device, {process.rank, process.ranks});
    must(rank.join(process.next_id()));
    body(rank);
    must(rank.leave());
  });
}

class Machines : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_WITHOUT_ISOLATION(); }
};

TEST_P(Machines, AnAllReduceSendsLittleMoreThanItMust) {
  constexpr std::size_t kBytes = 4 * kMiB;
  on_machines(GetParam(), [&](cli::Rank& rank) {
    CaseMaker maker(rank.rank(), rank.ranks(), 1);
    must(rank.gather(true));
    const std::uint64_t before = bytes_on_the_wire();
    run_cases(rank, {maker.make(Collective::Kind::kAllReduce, DataType::kInt64, Operator::kSum,
                                kBytes / 8)});
    must(rank.gather(true));
    std::map<char, double> sent;
    const auto by_rank = must(rank.gather(bytes_on_the_wire() - before));
    for (int each = 0; each < rank.ranks(); ++each)
      sent[GetParam()[each]] += static_cast<double>(by_rank[each]);
    const auto machines = static_cast<double>(sent.size());
    const double least = 2 * (machines - 1) / machines * kBytes;
    for (const auto& [machine, bytes] : sent) {
      EXPECT_GE(bytes, 0.99 * least) << machine;
      EXPECT_LE(bytes, 1.1 * least) << machine;
    }
    // Where the machines are alike, every rank carries its share.
    if (GetParam() == "aaaabbbb") {
      EXPECT_NEAR(static_cast<double>(by_rank[rank.rank()]), least / 4, least / 40);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Layouts, Machines, ::testing::Values("aaaabbbb", "abcbccc", "aabbbcccc"),
                         [](const auto& layout) { return layout.param; });

// So many that small messages take the tree, and large ones a ring.
TEST(ManyMachines, EveryCallMatchesTheReference) {
  SKIP_WITHOUT_ISOLATION();
  for (const char* machines : {"abcdefghij", "aabbccddeeffgghhiii"}) {
    on_machines(machines, [](cli::Rank& rank) {
      CaseMaker maker(rank.rank(), rank.ranks(), 2);
      run_cases(rank,
                maker.many(is_slow_build() ? 10 : 60, 256 * kKiB, std::span(kKinds).first(1)));
      run_cases(rank, maker.many(10, 4 * kKiB, kKinds));
    });
    if (is_slow_build()) break;
  }
}

// Its first stage is a sum of two sources like any other, but for their scale.
TEST(ManyMachines, AnAverageOverPairsOfRanksIsScaled) {
  SKIP_WITHOUT_ISOLATION();
  on_machines("aabb", [](cli::Rank& rank) {
    for (const DataType type : {DataType::kFloat16, DataType::kBfloat16, DataType::kFloat32}) {
      run_cases(rank, {{{.type = type, .op = Operator::kAverage, .count = kMiB}}});
    }
  });
}

// Its broadcasts are more than the receiver has slots for, and are all on their way when it leaves.
TEST(ManyMachines, ARankThatDidItsPartMayLeaveALateReceiverBehind) {
  SKIP_WITHOUT_ISOLATION();
  const Semaphore left;
  in_processes(isolated(2), [&](const Process& process) {
    move_to_machine(process.rank);
    Comm comm = join(process);
    std::vector<Case> cases(8, {{.kind = Collective::Kind::kBroadcast, .count = 1000}});
    for (std::size_t index = 0; index < cases.size(); ++index) cases[index].seed = index + 1;
    Batch batch(process.device, process.rank, 2, cases);
    batch.prepare();
    if (process.rank == 1) left.wait();
    batch.submit_all(comm, process.device.stream());
    batch.check();
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
    left.post();
  });
}

}  // namespace
}  // namespace gangway::test
