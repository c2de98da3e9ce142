#pragma once

#include <sys/stat.h>

#include <optional>

namespace gangway {

inline std::optional<ino_t> pid_namespace_inode() {
  struct stat status {};
  if (::stat("/proc/self/ns/pid", &status) != 0) return std::nullopt;
  return status.st_ino;
}

inline bool in_private_pid_namespace() {
  constexpr ino_t kInitialNamespace = 0xEFFFFFFC;  // Fixed by the kernel.
  return pid_namespace_inode() != kInitialNamespace;
}

}  // namespace gangway
