#include "cuda/virtual_memory.h"

#include <fcntl.h>

namespace gangway::cuda {

Result<Allocation> create_allocation(int device, std::size_t bytes, int handle_types) {
  const AllocationProperties properties{.handle_types = handle_types,
                                        .location = {.device = device}};
  AllocationHandle handle = nullptr;
  GW_TRY(GW_CUDA(cuMemCreate, &handle, bytes, &properties, 0));
  return Allocation(handle);
}

Result<Descriptor> export_allocation(const Allocation& allocation) {
  int number = -1;
  GW_TRY(GW_CUDA(cuMemExportToShareableHandle, &number, allocation.get(), kHandleDescriptor, 0));
  ::fcntl(number, F_SETFD, FD_CLOEXEC);
  return Descriptor(number);
}

Result<Allocation> import_allocation(const Descriptor& descriptor) {
  AllocationHandle handle = nullptr;
  GW_TRY(GW_CUDA(cuMemImportFromShareableHandle, &handle, descriptor.get(), kHandleDescriptor));
  return Allocation(handle);
}

void Unmapper::operator()(Address address) const {
  driver().cuMemUnmap(address, bytes);
  driver().cuMemAddressFree(address, bytes);
}

Result<Mapping> map_allocation(const Allocation& allocation, std::size_t bytes, int device) {
  Address address = nullptr;
  GW_TRY(GW_CUDA(cuMemAddressReserve, &address, bytes, kAllocationGranule, nullptr, 0));
  Mapping mapping(address, Unmapper{bytes});
  GW_TRY(GW_CUDA(cuMemMap, address, bytes, 0, allocation.get(), 0));
  const Access access{.location = {.device = device}};
  GW_TRY(GW_CUDA(cuMemSetAccess, address, bytes, &access, 1));
  return mapping;
}

}  // namespace gangway::cuda
