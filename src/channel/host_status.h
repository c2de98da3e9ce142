#pragma once

#include <cstddef>
#include <cstdint>

#include "base/portable.h"

namespace gangway {

// The abort flag, and the ranks that are being waited for: what a rank's executor and its health
// monitor tell each other. Init allocates it in host memory, since the monitor cannot call CUDA.
struct HostStatus {
  // The states of awaited(). The executor writes the first two. The health monitor writes the last,
  // so that it can tell one long wait from many short ones.
  enum Wait : std::uint32_t { kNone, kBegun, kSeen };

  std::uint32_t* words = nullptr;

  static constexpr std::size_t words_for(int ranks) { return kFixedWords + ranks; }

  // Not 0 once the program has aborted. Nothing else ends a wait that will never be met.
  GW_PORTABLE std::uint32_t* aborted() const { return words; }
  // One more than the rank whose data belonged to another call, or 0.
  GW_PORTABLE std::uint32_t* mismatch() const { return words + 1; }
  GW_PORTABLE std::uint32_t* awaited(int rank) const { return words + kFixedWords + rank; }

  static constexpr int kFixedWords = 2;
};

// For the CPU's side of a word that it shares with a GPU or another thread.
inline std::uint32_t read_word(const std::uint32_t* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

inline void write_word(std::uint32_t* word, std::uint32_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

}  // namespace gangway
