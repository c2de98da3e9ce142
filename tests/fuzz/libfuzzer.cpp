#include <cstdint>
#include <fstream>

#include "base/text.h"
#include "fuzz/targets.h"

// For libFuzzer: an input's first byte chooses the parser.

using gangway::test::fuzz_targets;

// The last argument is the corpus, which gets the seeds.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (std::size_t target = 0; target < fuzz_targets().size(); ++target) {
    int number = 0;
    for (const std::string& seed : fuzz_targets()[target].seeds()) {
      std::ofstream(gangway::text("{}/seed-{}-{}", (*arguments)[*count - 1], target, number++))
          << static_cast<char>(target) << seed;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  fuzz_targets()[data[0] % fuzz_targets().size()].feed(
      {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
