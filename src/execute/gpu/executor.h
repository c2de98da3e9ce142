#pragma once

#include <memory>

#include "execute/executor.h"
#include "execute/gpu/gpu.h"

namespace gangway {

// Puts calls on a stream, for one set of channels. Used with the context current, abort() apart.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  virtual Status enqueue(const Call& call) = 0;
  // As Executor::abort().
  virtual void abort() = 0;
};

// Whole messages up to this size go by the channels with the least latency. Beyond it a relay
// overtakes host memory, and rings overtake a mesh that has slow hops.
inline constexpr std::size_t kLargestSmallMessage = 512 * kKiB;

// Keeps the calls of `ranks` ranks in order. Without `for_large`, all go to `launcher`.
Result<std::unique_ptr<Executor>> make_gpu_executor(const Gpu& gpu, int ranks,
                                                    std::unique_ptr<Launcher> launcher,
                                                    std::unique_ptr<Launcher> for_large = nullptr);

}  // namespace gangway
