#pragma once

#include <string>
#include <string_view>

namespace gangway {

enum class Level {
  kNotice,  // Always shown: the job runs, but slower or more exposed than it need be.
  kStatus,  // Shown unless NCCL_DEBUG=NONE: what the job runs on.
  kError,   // A call failed. Shown from NCCL_DEBUG=WARN, since the caller is told as well.
  kInfo,    // Shown from NCCL_DEBUG=INFO.
};

// Writes one line to standard error, or to NCCL_DEBUG_FILE. A notice goes to both.
void log(Level level, std::string_view message);

std::string host_name();

}  // namespace gangway
