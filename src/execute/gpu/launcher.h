#pragma once

#include <memory>

#include "execute/executor.h"
#include "execute/gpu/kernels.h"
#include "execute/gpu/state.h"

namespace gangway {

// Puts stages on a stream, for one set of channels. Used with the context current, abort() apart.
class Launcher : Immovable {
 public:
  virtual ~Launcher() = default;

  virtual SizeLimits limits() const = 0;
  // The parts of a stage are enqueued in order, from 0, and each is far smaller than the GPU's
  // queue. True if there is another.
  virtual Result<bool> enqueue(const StageCall& stage, std::uint64_t part,
                               cuda::StreamHandle stream) = 0;
  // As Executor::abort(), for waits that do not look at the host status.
  virtual void abort() {}
};

// What the launchers of one communicator have in common.
struct LaunchSetup {
  const Gpu& gpu;
  Kernels kernels;
  KernelContext context;
  std::uint32_t blocks;  // The most that a kernel may have.
};

}  // namespace gangway
