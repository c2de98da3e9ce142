#pragma once

#include <future>
#include <thread>

#include "cli/bench/library.h"

namespace gangway::cli {

// Aborts a communicator of gangway's that fails while its rank waits for the GPU, as PyTorch would.
class Watchdog : Immovable {
 public:
  Watchdog() = default;
  ~Watchdog() { stop(); }

  Status start(const Library& library, nccl::Comm comm);
  // Gives the failure, if there was one. It is then the reason for whatever else went wrong.
  Status stop();

 private:
  std::promise<void> stopped_;
  Status status_;
  std::jthread thread_;
};

}  // namespace gangway::cli
