#pragma once

#include "channel/board.h"
#include "execute/gpu/memory.cuh"

namespace gangway::gpu {

// Shows that a rank is awaited. False once the program has aborted.
inline __device__ __noinline__ bool keep_waiting(Board board, int rank) {
  if (load_relaxed(board.awaited(rank)) == Board::kNone) {
    store_relaxed(board.awaited(rank), Board::kBegun);
  }
  return load_relaxed(board.aborted()) == 0;
}

// For data of another call. Holds the stream until the program aborts.
inline __device__ __noinline__ void refuse(Board board, int rank) {
  constexpr unsigned kNanosecondsBetweenLooks = 1'000'000;
  store_relaxed(board.mismatch(), rank + 1);
  fence_system();
  while (load_relaxed(board.aborted()) == 0) __nanosleep(kNanosecondsBetweenLooks);
}

// One polling loop's dealings with the board, which is too far away to read on every turn.
class Patience {
 public:
  __device__ __forceinline__ bool lasts(Board board, int rank) {
    if (++turns_ % kTurnsBetweenLooks != 0) return true;
    turns_ = kTurnsBetweenLooks;
    return keep_waiting(board, rank);
  }

  // If other threads still wait for the rank, they show it again at their next look.
  __device__ __forceinline__ void end(Board board, int rank) {
    if (turns_ >= kTurnsBetweenLooks) store_relaxed(board.awaited(rank), Board::kNone);
    turns_ = 0;
  }

 private:
  static constexpr std::uint32_t kTurnsBetweenLooks = 4096;

  std::uint32_t turns_ = 0;
};

}  // namespace gangway::gpu
