#pragma once

#include <cstddef>
#include <cstdint>

namespace gangway {

// The argument of a one-block kernel that copies with the same instructions as the executors, which
// a copy engine would not put to the test. Addresses and size are multiples of 16.
struct GpuCopy {
  std::byte* to;
  const std::byte* from;
  std::uint32_t bytes;
};

}  // namespace gangway
