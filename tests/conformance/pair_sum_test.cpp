#include "support/calls.h"
#include "support/machine.h"

// A GPU adds two sources of 16-bit floats without widening them, which must not show.

namespace gangway::test {
namespace {

using Codes = std::vector<std::uint16_t>;

constexpr std::size_t kEveryCode = 1 << 16;

// Each code in turn meets itself, both zeros, its negative, and codes that are near it or anywhere.
std::array<Codes, 2> addends_of_every_code() {
  constexpr unsigned kSign = 0x8000;
  std::mt19937 random(16);
  const auto any = [&] { return static_cast<unsigned>(random()); };
  std::array<Codes, 2> addends;
  for (unsigned code = 0; code < kEveryCode; ++code) {
    for (const unsigned other : {code, 0U, kSign, code ^ kSign, code + 1, code + any() % 0x400,
                                 (code ^ kSign) - any() % 0x400, any()}) {
      addends[0].push_back(static_cast<std::uint16_t>(code));
      addends[1].push_back(static_cast<std::uint16_t>(other));
    }
  }
  return addends;
}

Codes all_reduce_codes(cli::Rank& rank, DataType type, const Codes& own) {
  const cli::Device& device = rank.device();
  const Collective sum{.type = type, .count = own.size()};
  const cli::Buffer input = must(device.allocate(sum.bytes()));
  const cli::Buffer output = must(device.allocate(sum.bytes()));
  Codes found(own.size(), 0xa5a5);
  auto* const staged = reinterpret_cast<std::byte*>(found.data());
  must(device.copy(output.get(), staged, sum.bytes()));
  must(device.copy(input.get(), reinterpret_cast<const std::byte*>(own.data()), sum.bytes()));
  must(rank.submit(sum, input.get(), output.get()));
  must(device.copy(staged, output.get(), sum.bytes()));
  return found;
}

TEST(PairSums, EveryCodeOfSixteenBitsMatchesTheReference) {
  const std::array<Codes, 2> addends = addends_of_every_code();
  in_ranks(isolated(2), [&](cli::Rank& rank) {
    for (const DataType type : {DataType::kFloat16, DataType::kBfloat16}) {
      const Codes found = all_reduce_codes(rank, type, addends.at(rank.rank()));
      for (std::size_t index = 0; index < found.size(); ++index) {
        const std::array<Element, 2> pair{addends[0][index], addends[1][index]};
        ASSERT_EQ(found[index], reduce(type, Operator::kSum, pair))
            << "type " << static_cast<int>(type) << std::hex << ": " << pair[0] << " + " << pair[1];
      }
    }
  });
}

}  // namespace
}  // namespace gangway::test
