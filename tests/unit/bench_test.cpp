#include "cli/bench/job.h"
#include "cli/bench/pattern.h"
#include "support/expect.h"
#include "support/machine.h"

namespace gangway::test {
namespace {

TEST(BenchSizes, ReadAsPeopleTypeThem) {
  for (const char* size : {"1536", "1.5K", "1.5k", "1.5KiB", "1.5 KB", "1536B"}) {
    EXPECT_EQ(must(cli::parse_size(size)), 1536) << size;
  }
  for (const char* size : {"", "K", "-1", "1X", "1KK", "2T", "inf", "nan", "1,024"}) {
    EXPECT_FALSE(cli::parse_size(size)) << size;
  }
}

TEST(BenchPattern, CountsEveryElementThatDiffers) {
  const cli::Device cpu;
  const cli::Pattern::Spec spec{{"float", DataType::kFloat32, 1U << 24}, 2, 7};
  std::array<std::vector<float>, 2> inputs;
  for (int rank = 0; rank < 2; ++rank) {
    inputs.at(rank).resize(10'000);
    must(cli::Pattern(spec, rank, rank + 1)
             .write(cpu, reinterpret_cast<std::byte*>(inputs.at(rank).data()), 10'000));
  }
  std::vector<float>& sum = inputs[0];
  const auto wrong = [&] {
    return must(cli::Pattern(spec, 0, 2)
                    .count_wrong(cpu, reinterpret_cast<const std::byte*>(sum.data()), sum.size()));
  };
  EXPECT_EQ(wrong(), 10'000);
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += inputs[1][i];
  EXPECT_EQ(wrong(), 0);
  sum.back() += 1;
  EXPECT_EQ(wrong(), 1);
}

TEST(BenchJob, UnderSlurmTheRanksMeetOnTheFirstNode) {
  const ScopedVariable rank("SLURM_PROCID", "5");
  const ScopedVariable ranks("SLURM_NTASKS", "8");
  const ScopedVariable local("SLURM_LOCALID", "1");
  const ScopedVariable nodes("SLURM_STEP_NODELIST", "rack[2-3]-gpu[07,09],login");
  const cli::Place place = must(cli::place_from_environment());
  EXPECT_EQ(text("{} {} {}", place.rank, place.ranks, place.local_rank), "5 8 1");
  EXPECT_TRUE(place.root_address.starts_with("rack2-gpu07:")) << place.root_address;
}

TEST(BenchJob, UnderTorchrunTheStoresPortIsLeftAlone) {
  const ScopedVariable rank("RANK", "1");
  const ScopedVariable ranks("WORLD_SIZE", "2");
  const ScopedVariable host("MASTER_ADDR", "head");
  EXPECT_EQ(must(cli::place_from_environment()).root_address, "head:29500");
  const ScopedVariable store("TORCHELASTIC_USE_AGENT_STORE", "True");
  EXPECT_EQ(must(cli::place_from_environment()).root_address, "head:29501");
}

}  // namespace
}  // namespace gangway::test
