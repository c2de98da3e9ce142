#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "base/error.h"
#include "channel/board.h"

namespace gangway {

// An error if the communicator has failed, or that rank will never signal again. For -1, only
// the former.
using PeerCheck = std::function<Status(int rank)>;

// The CPU's wait for some ranks, from when it turns out to be long. Any call may be the first with
// such a wait, so it has room for every rank from the start.
class CpuPatience {
 public:
  CpuPatience(Board board, int ranks, PeerCheck check_peer);
  CpuPatience(CpuPatience&&) = default;

  // After each look that came to nothing. `missing` gives the rank that one of the waits still
  // needs, or -1. An error ends the wait.
  template <class Waits, class Missing>
  Status lasts_for(const Waits& waits, Missing missing) {
    missing_.clear();
    for (const auto& wait : waits) {
      const int rank = missing(wait);
      if (rank >= 0 && std::ranges::count(missing_, rank) == 0) missing_.push_back(rank);
    }
    Status status = ask_after_missing();
    if (!status) end_wait();
    return status;
  }
  void end_wait();

  // For data of another call. Returns the error that the watcher makes of it.
  Failure refuse(int rank);

 private:
  Status ask_after_missing();

  Board board_;
  PeerCheck check_peer_;
  std::vector<int> missing_;
  std::vector<int> awaited_;  // As the board has them.
  std::vector<int> given_up_;
};

}  // namespace gangway
