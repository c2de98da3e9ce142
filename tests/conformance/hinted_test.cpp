#include <numeric>

#include "support/calls.h"

namespace gangway::test {
namespace {

using namespace nccl;

TEST(Hinted, EachCallGivesWhatItsPlainTwinDoes) {
  in_processes(isolated(3), [](const Process& process) {
    constexpr std::size_t kCount = 5;
    using Values = std::array<int, 3 * kCount>;
    const cli::Device& device = process.device;
    Comm comm = join(process);
    const cli::Buffer input = must(device.allocate(sizeof(Values)));
    const cli::Buffer output = must(device.allocate(sizeof(Values)));
    const auto result_of = [&](auto call, auto... rest) {
      Values values{};
      auto* const host = reinterpret_cast<std::byte*>(values.data());
      std::iota(values.begin(), values.end(), 100 * process.rank + 1);
      must(device.copy(input.get(), host, sizeof values));
      values.fill(-1);
      must(device.copy(output.get(), host, sizeof values));
      EXPECT_EQ(call(input.get(), output.get(), kCount, kInt32, rest...), kSuccess);
      must(device.synchronise());
      must(device.copy(host, output.get(), sizeof values));
      return values;
    };
    const auto compare = [&](auto plain, auto hinted, auto... op_and_root) {
      const Hints hints;
      const Values expected = result_of(plain, op_and_root..., comm, device.stream());
      EXPECT_EQ(result_of(hinted, op_and_root..., comm, device.stream(), &hints), expected);
    };
    constexpr int kMax = static_cast<int>(Operator::kMax);
    compare(ncclAllReduce, ncclAllReduceConfig, kMax);
    compare(ncclAllGather, ncclAllGatherConfig);
    compare(ncclReduceScatter, ncclReduceScatterConfig, kMax);
    compare(ncclBroadcast, ncclBroadcastConfig, 1);
    compare(ncclReduce, ncclReduceConfig, kMax, 1);
    compare(ncclAlltoAll, ncclAlltoAllConfig);
    compare(ncclGather, ncclGatherConfig, 1);
    compare(ncclScatter, ncclScatterConfig, 1);
    EXPECT_EQ(ncclCommDestroy(comm), kSuccess);
  });
}

}  // namespace
}  // namespace gangway::test
