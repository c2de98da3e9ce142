#pragma once

#include <memory>

#include "cuda/context.h"
#include "cuda/handles.h"

namespace gangway {

enum class Kernel : std::uint8_t { kFusedBulk, kFusedPackets, kStreamPhase, kCopy };

// A communicator's hold on its GPU: the kernels, and a stream for its own housekeeping. Both exist
// from init on, since loading or creating either can block behind a kernel that waits for us.
// Opened, used and dropped with the context current.
class Gpu {
 public:
  static Result<Gpu> open(const cuda::Context& context);

  const cuda::Context& context() const { return context_; }
  cuda::StreamHandle stream() const { return stream_.get(); }

  template <class Argument>
  Status launch(Kernel kernel, std::uint32_t blocks, std::uint32_t threads, Argument& argument,
                cuda::StreamHandle stream) const {
    return launch_erased(kernel, blocks, threads, &argument, stream);
  }

 private:
  struct Kernels;

  static Result<std::shared_ptr<const Kernels>> kernels_for(const cuda::Context& context);
  Status launch_erased(Kernel kernel, std::uint32_t blocks, std::uint32_t threads, void* argument,
                       cuda::StreamHandle stream) const;

  cuda::Context context_;
  std::shared_ptr<const Kernels> kernels_;  // Shared by the communicators of one context.
  cuda::Stream stream_;
};

}  // namespace gangway
