#include "cuda/pointer.h"

namespace gangway::cuda {

Result<AllocationInfo> allocation_at(Address address) {
  GW_TRY(load_driver());
  AllocationInfo info;
  unsigned type = 0;
  unsigned has_legacy_ipc = 0;
  std::array asked{kPointerMemoryType, kPointerContext,   kPointerDevice,      kPointerBufferId,
                   kPointerRangeStart, kPointerRangeSize, kPointerHasLegacyIpc};
  std::array<void*, asked.size()> answers{&type,          &info.context, &info.device.ordinal,
                                          &info.id,       &info.start,   &info.bytes,
                                          &has_legacy_ipc};
  GW_TRY(GW_CUDA(cuPointerGetAttributes, static_cast<unsigned>(asked.size()), asked.data(),
                 answers.data(), address));
  if (type != kMemoryTypeDevice) {
    return fail(Code::kInvalidArgument, "{} is not GPU memory", static_cast<void*>(address));
  }
  info.has_legacy_ipc = has_legacy_ipc != 0;
  return info;
}

Result<Context> context_of(Address address) {
  GW_ASSIGN(const AllocationInfo allocation, allocation_at(address));
  if (allocation.context == nullptr) return Context::primary(allocation.device);
  return Context{allocation.context, allocation.device};
}

}  // namespace gangway::cuda
