#pragma once

#include <memory>
#include <mutex>

#include "base/bytes.h"
#include "cuda/context.h"
#include "cuda/virtual_memory.h"

namespace gangway {

enum class Kernel : std::uint8_t {
  kFusedBulk,
  kFusedPackets,
  kOneShot,
  kStreamPhase,
  kSendRecv,
  kSendRecvSmall,
  kUploadWork,
  kCopy,
  kHold
};

// A communicator's hold on its GPU: the kernels, and a stream and some pinned memory for its own
// housekeeping. All last from init on, since making or freeing any can block behind a kernel.
// Opened, used and dropped with the context current.
class Gpu {
 public:
  static constexpr std::size_t kStagingBytes = 8 * kKiB;

  static Result<Gpu> open(const cuda::Context& context);

  const cuda::Context& context() const { return context_; }
  // Then none of its handles may be used.
  bool was_reset() const { return cuda::id_of(context_.handle) != context_id_; }
  cuda::StreamHandle stream() const { return stream_.get(); }
  std::byte* staging() const { return staging_.get(); }
  std::unique_lock<std::mutex> take_turn_at_staging() const {
    return std::unique_lock(*staging_mutex_);
  }

  Result<cuda::DeviceMemory> allocate_zeroed(std::size_t bytes) const;
  // Zeroed too, and mapped here by `mapping`.
  Result<cuda::Allocation> allocate_shareable(std::size_t bytes, int handle_types,
                                              cuda::Mapping& mapping) const;

  template <class Argument>
  Status launch(Kernel kernel, std::uint32_t blocks, std::uint32_t threads, Argument& argument,
                cuda::StreamHandle stream) const {
    return launch_erased(kernel, blocks, threads, &argument, stream);
  }

 private:
  struct LoadedKernel {
    cuda::FunctionHandle function = nullptr;
    bool may_start_early = false;
  };
  using Kernels = std::array<LoadedKernel, static_cast<std::size_t>(Kernel::kHold) + 1>;

  static Result<Kernels> kernels_for(cuda::ContextId id);
  Status launch_erased(Kernel kernel, std::uint32_t blocks, std::uint32_t threads, void* argument,
                       cuda::StreamHandle stream) const;

  cuda::Context context_;
  cuda::ContextId context_id_ = 0;
  Kernels kernels_;
  cuda::Stream stream_;
  cuda::PinnedMemory staging_;
  std::unique_ptr<std::mutex> staging_mutex_ = std::make_unique<std::mutex>();
};

}  // namespace gangway
