#pragma once

#include <functional>
#include <vector>

#include "base/error.h"
#include "channel/board.h"

namespace gangway {

// An error if the communicator has failed, or that rank will never signal again. For -1, only
// the former.
using PeerCheck = std::function<Status(int rank)>;

// One wait of the CPU for some ranks, from when it turns out to be long.
class CpuPatience {
 public:
  CpuPatience(Board board, const PeerCheck& check_peer) : board_(board), check_peer_(check_peer) {}
  CpuPatience(const CpuPatience&) = delete;
  CpuPatience& operator=(const CpuPatience&) = delete;
  ~CpuPatience() { note_progress(); }

  // After each look that came to nothing, with the ranks whose signals are still missing.
  Status lasts_for(std::vector<int> ranks);
  void note_progress();

  // For data of another call. Returns the error that the watcher makes of it.
  Failure refuse(int rank);

 private:
  Board board_;
  const PeerCheck& check_peer_;
  std::vector<int> awaited_;
  std::vector<int> given_up_;
};

}  // namespace gangway
