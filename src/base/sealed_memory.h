#pragma once

#include <cstddef>
#include <memory>

#include "base/descriptor.h"

namespace gangway {

// A zeroed memfd whose size is sealed and whose pages all exist. It takes no room in /dev/shm.
Result<Descriptor> create_sealed_memory(std::size_t bytes, bool last_seal = true);

struct HostUnmapper {
  std::size_t bytes = 0;
  void operator()(std::byte* address) const;
};
using HostMapping = std::unique_ptr<std::byte, HostUnmapper>;

// Refuses memory that its owner could shrink under us, which would raise SIGBUS here.
Result<HostMapping> map_sealed_memory(const Descriptor& memory, std::size_t bytes,
                                      bool writable = true);

}  // namespace gangway
