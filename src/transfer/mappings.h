#pragma once

#include <map>

#include "transfer/messages.h"
#include "transfer/service.h"

namespace gangway::transfer {

// A peer's allocation, mapped on `direct`.
struct MappedAllocation {
  cuda::IpcMapping memory;
  std::size_t bytes;
};

// A registration of a peer's. Once it has been opened, only the service thread touches it.
struct RemoteRegion {
  RegionId id;
  RegionInfo info{};
  bool is_revoked = false;
  std::shared_ptr<const MappedAllocation> mapping{};

  // Null where the range has to go through slots, for the owner to copy or to refuse.
  std::byte* mapped(std::uint64_t address, std::uint64_t bytes) const {
    if (!mapping || !info.holds(address, bytes)) return nullptr;
    return mapping->memory.get() + info.offset + (address - info.address);
  }
};

// An agent's mappings. One that is no longer used stays for a tick or two, since MPI attaches to
// the same allocation anew for every message, and mapping takes far longer than a message does.
class Mappings final : public Service::Handler {
 public:
  explicit Mappings(Service& service) : service_(service) {}

  // For any thread but the service's, with the context current.
  Result<std::shared_ptr<const MappedAllocation>> map(const RegionInfo& region);

  void tick() override;

 private:
  struct Entry {
    std::shared_ptr<MappedAllocation> allocation;
    bool was_unused = false;
  };

  Service& service_;
  std::mutex mutex_;
  std::map<cuda::IpcHandle, Entry> entries_;
};

}  // namespace gangway::transfer
