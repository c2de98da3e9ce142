#pragma once

#include <memory>

#include "execute/exchange/launcher.h"

namespace gangway {

// Puts calls on a stream, for one set of channels. Used with the context current, abort() apart.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  virtual Status enqueue(const Call& call) = 0;
  // As Executor::abort(), for waits that do not look at the board.
  virtual void abort() {}
};

// Whole messages up to this size go by the channels with the least latency. Beyond it a relay
// overtakes host memory, and rings overtake a mesh that has slow hops.
inline constexpr std::size_t kLargestSmallMessage = 512 * kKiB;

struct Launchers {
  cuda::DeviceMemory shared_state;
  std::unique_ptr<Launcher> usual;
  std::unique_ptr<Launcher> for_large;  // If null, the usual one takes all sizes.
  ExchangeLauncher for_exchanges;
};

// Keeps the tasks of `ranks` ranks in order.
Result<std::unique_ptr<Executor>> make_gpu_executor(const Gpu& gpu, int ranks, Launchers launchers);

}  // namespace gangway
