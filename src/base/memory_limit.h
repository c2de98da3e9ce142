#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gangway {

// Bytes that this process may still take before a cgroup limit kills it; nothing if unlimited.
// `root` is prefixed to /proc and /sys.
std::optional<std::uint64_t> memory_headroom(const std::string& root = "");

}  // namespace gangway
