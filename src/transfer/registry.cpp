#include "transfer/registry.h"

#include <thread>

#include "base/random.h"

namespace gangway::transfer {

RegionId Registry::add(const RegionInfo& region) {
  const RegionId id = random_bytes<sizeof id>();
  const std::lock_guard lock(mutex_);
  regions_.emplace(id, std::make_shared<const RegionInfo>(region));
  return id;
}

void Registry::remove(const RegionId& id) {
  const std::weak_ptr<const RegionInfo> region = find(id);
  {
    const std::lock_guard lock(mutex_);
    regions_.erase(id);
  }
  while (!region.expired()) std::this_thread::sleep_for(std::chrono::microseconds(20));
}

Registry::Held Registry::find(const RegionId& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(id);
  return found == regions_.end() ? nullptr : found->second;
}

}  // namespace gangway::transfer
