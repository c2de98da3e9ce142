#pragma once

#include "base/bytes.h"
#include "base/descriptor.h"
#include "cuda/handles.h"

// GPU memory that is allocated and mapped in separate steps. It lives as long as any mapping of it,
// in any process.

namespace gangway::cuda {

// Sizes here are multiples of this.
inline constexpr std::size_t kAllocationGranule = 2 * kMiB;

using Allocation = Owner<AllocationHandle, &Driver::cuMemRelease>;

Result<Allocation> create_allocation(int device, std::size_t bytes, int handle_types);
Result<Descriptor> export_allocation(const Allocation& allocation);
Result<Allocation> import_allocation(const Descriptor& descriptor);

struct Unmapper {
  std::size_t bytes = 0;
  void operator()(Address address) const;
};
using Mapping = std::unique_ptr<std::byte, Unmapper>;

// Makes the allocation readable and writable by `device`, which need not be the one it lies on.
Result<Mapping> map_allocation(const Allocation& allocation, std::size_t bytes, int device);

}  // namespace gangway::cuda
