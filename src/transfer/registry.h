#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "transfer/messages.h"

namespace gangway::transfer {

// The memory that an agent's peers may read and write. The program's threads add and remove
// regions, and the service thread looks them up.
class Registry {
 public:
  // A region stays valid for as long as this is held, which is no longer than a kernel runs.
  using Held = std::shared_ptr<const RegionInfo>;

  RegionId add(const RegionInfo& region);
  // Returns once nothing holds it.
  void remove(const RegionId& id);
  // Null if there is none.
  Held find(const RegionId& id) const;

 private:
  mutable std::mutex mutex_;
  std::map<RegionId, Held> regions_;
};

}  // namespace gangway::transfer
