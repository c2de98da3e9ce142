#pragma once

#include <cstddef>
#include <string_view>

#include "base/error.h"

// Checks of the process's own limits, made before calling code that reports running out badly: UCX
// asserts, and dlopen gives only a text. They reserve nothing, so callers ask for a margin.

namespace gangway {

// `address-space-limit` if the process has such a limit, and otherwise null.
const Cause* cause_of_no_memory();

// `purpose` completes "... needs 8 free descriptors".
Status require_descriptors(int count, std::string_view purpose);
Status require_address_space(std::size_t bytes, std::string_view purpose);

// The address space that a new thread's stack takes.
std::size_t thread_stack_bytes();

}  // namespace gangway
