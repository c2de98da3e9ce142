#pragma once

#include "execute/executor.h"
#include "execute/gpu/gpu.h"
#include "execute/gpu/launch_order.h"

namespace gangway {

// What the executors that enqueue on a stream have in common.
class GpuExecutor : public Executor {
 public:
  struct Resources {
    LaunchOrder order;
    cuda::DeviceMemory state;  // Zeroed.

    static Result<Resources> create(const Gpu& gpu, std::size_t state_bytes);
  };

  Status run(const Call& call) final;
  Result<bool> finishes_by(Deadline deadline) final;

 protected:
  GpuExecutor(const Gpu& gpu, Resources resources) : gpu_(gpu), resources_(std::move(resources)) {}

  virtual Status enqueue(const Call& call) = 0;

  const Gpu& gpu() const { return gpu_; }

  template <class State>
  State* state() const {
    return reinterpret_cast<State*>(resources_.state.get());
  }

 private:
  const Gpu& gpu_;
  Resources resources_;
};

}  // namespace gangway
