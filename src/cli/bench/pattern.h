#pragma once

#include <vector>

#include "cli/bench/device.h"
#include "cli/bench/options.h"

namespace gangway::cli {

// Test data that shares no code with the library's arithmetic: positive whole numbers, so small
// that their sum is exact in any order. It repeats with a prime period, which no chunk size
// divides.
class Pattern {
 public:
  struct Spec {
    BenchType type;
    int ranks;
    std::uint64_t salt;
  };

  // The sum of the inputs of ranks [first_rank, end_rank), from element `start` on.
  Pattern(const Spec& spec, int first_rank, int end_rank, std::uint64_t start = 0);
  // Bytes that no result has.
  static Pattern poison(const Spec& spec);

  Status write(const Device& device, std::byte* buffer, std::size_t count) const;
  Result<std::uint64_t> count_wrong(const Device& device, const std::byte* buffer,
                                    std::size_t count) const;

 private:
  // Whole periods, about as many as `count` elements need, up to a few MiB.
  std::vector<std::byte> block(std::size_t count) const;

  std::size_t element_bytes_;
  std::vector<std::byte> period_;
};

}  // namespace gangway::cli
