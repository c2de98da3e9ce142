// To preload: counts the calls that libnccl.so.2 itself makes to malloc.

#include <dlfcn.h>

#include <cstring>

namespace {
thread_local long count = 0;
}

extern "C" {

// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier,readability-identifier-naming)
void* __libc_malloc(std::size_t bytes);

long allocations_of_this_thread() { return count; }

void* malloc(std::size_t bytes) {
  Dl_info caller{};
  if (::dladdr(__builtin_return_address(0), &caller) != 0 &&
      std::strstr(caller.dli_fname, "libnccl") != nullptr) {
    ++count;
  }
  return __libc_malloc(bytes);
}
}
