#include "transfer/mappings.h"

#include "cuda/pointer.h"

namespace gangway::transfer {

Result<std::shared_ptr<const MappedAllocation>> Mappings::map(const RegionInfo& region) {
  const std::lock_guard lock(mutex_);
  auto found = entries_.find(*region.handle);
  if (found == entries_.end()) {
    cuda::Address address = nullptr;
    GW_TRY(GW_CUDA(cuIpcOpenMemHandle, &address, *region.handle, cuda::kIpcLazyPeerAccess));
    cuda::IpcMapping memory(address);
    GW_ASSIGN(const auto whole, cuda::allocation_at(address));
    const std::size_t bytes = whole.start + whole.bytes - address;
    const auto allocation =
        std::make_shared<MappedAllocation>(MappedAllocation{std::move(memory), bytes});
    found = entries_.emplace(*region.handle, Entry{allocation}).first;
  }
  found->second.was_unused = false;
  // Otherwise an owner could have this process's own memory read or written.
  if (!RegionInfo{0, found->second.allocation->bytes}.holds(region.offset, region.bytes)) {
    return fail(Code::kRemote, "the registration lies outside its allocation");
  }
  return found->second.allocation;
}

void Mappings::tick() {
  // Mapping can block behind the program's kernels.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    auto& [allocation, was_unused] = entry->second;
    const bool is_unused = allocation.use_count() == 1;
    if (std::exchange(was_unused, is_unused) && is_unused) {
      service_.drop_aside(std::move(allocation));
      entry = entries_.erase(entry);
    } else {
      ++entry;
    }
  }
}

}  // namespace gangway::transfer
