#pragma once

#include <cstddef>
#include <cstdint>

namespace gangway::transfer {

// Any length and alignment.
struct Copy {
  std::byte* to;
  const std::byte* from;
  std::uint64_t bytes;
};

// The argument of the kernel that carries out a list of copies, in no particular order.
struct ListCopy {
  static constexpr const char* kKernel = "gangway_copy_list";
  static constexpr std::uint32_t kMostBlocks = 32;
  static constexpr std::uint32_t kThreads = 512;
  static constexpr std::uint32_t kTileBytes = 4096;  // What one warp copies at a time.

  const Copy* copies;                    // In pinned host memory.
  std::uint32_t first[kMostBlocks + 1];  // Block b has those from first[b] to first[b + 1].
};

}  // namespace gangway::transfer
