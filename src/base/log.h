#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace gangway {

enum class Level {
  kNotice,  // Always shown: the job runs, but slower or more exposed than it need be.
  kStatus,  // Shown unless NCCL_DEBUG=NONE: what the job runs on.
  kError,   // A call failed. Shown from NCCL_DEBUG=WARN, since the caller is told as well.
  kInfo,    // Shown from NCCL_DEBUG=INFO.
};

// Writes one line to standard error, or to NCCL_DEBUG_FILE. A notice goes to both.
void log(Level level, std::string_view message);

// Prints an error as a notice, unless it is `shown`, and marks it so. Programs often report only
// NCCL's result code, or are ended before they ask.
void show_fault(std::string_view where, Error& error);
// For a program that prints every error itself.
void leave_faults_to_caller();
bool caller_shows_faults();

std::string host_name();

}  // namespace gangway
