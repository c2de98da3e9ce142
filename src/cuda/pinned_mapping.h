#pragma once

#include "base/sealed_memory.h"
#include "cuda/handles.h"

namespace gangway {

// Sealed memory that is mapped here, and pinned if a GPU is to use it.
class PinnedMapping : Immovable {
 public:
  // Its addresses must not be used again while the driver takes them for pinned.
  ~PinnedMapping() {
    if (!registration_) return;
    registration_.reset();
    cuda::release([unmap = mapping_.get_deleter(), at = mapping_.release()] { unmap(at); });
  }

  Status open(const Descriptor& memory, std::size_t bytes, bool for_gpu) {
    GW_ASSIGN(mapping_, map_sealed_memory(memory, bytes));
    address_ = mapping_.get();
    if (!for_gpu) return {};
    GW_TRY(GW_CUDA(cuMemHostRegister, mapping_.get(), bytes, cuda::kHostPortableAndMapped));
    registration_.reset(mapping_.get());
    return GW_CUDA(cuMemHostGetDevicePointer, &address_, mapping_.get(), 0);
  }

  // As the executor sees it.
  std::byte* address() const { return address_; }
  std::byte* on_cpu() const { return mapping_.get(); }

 private:
  HostMapping mapping_;
  cuda::HostRegistration registration_;
  std::byte* address_ = nullptr;
};

}  // namespace gangway
