#pragma once

#include <cstddef>
#include <cstdint>

// The arguments of the one-block kernels that put routes to the test.

namespace gangway {

// Copies with the same instructions as the executors, which a copy engine would not put to the
// test. Addresses and size are multiples of 16.
struct GpuCopy {
  static constexpr const char* kKernel = "gangway_copy";

  std::byte* to;
  const std::byte* from;
  std::uint32_t bytes;
};

// Keeps the GPU busy as a tenant's kernel would. Both flags are in host memory.
struct GpuHold {
  static constexpr const char* kKernel = "gangway_hold";

  std::uint32_t* started;
  const std::uint32_t* stop;
};

}  // namespace gangway
