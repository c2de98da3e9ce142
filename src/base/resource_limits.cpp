#include "base/resource_limits.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>

#include "base/bytes.h"

namespace gangway {
namespace {

rlim_t limit_on(decltype(RLIMIT_AS) resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(resource, &limit);
  return limit.rlim_cur;
}

}  // namespace

const Cause* cause_of_no_memory() {
  const bool limited =
      limit_on(RLIMIT_AS) != RLIM_INFINITY || limit_on(RLIMIT_DATA) != RLIM_INFINITY;
  return limited ? &cause::kAddressSpaceLimit : nullptr;
}

// Counts unused numbers from the top. Opening files to find out would take them from other threads.
Status require_descriptors(int count, std::string_view purpose) {
  const auto limit = static_cast<int>(std::min<rlim_t>(limit_on(RLIMIT_NOFILE), INT_MAX));
  int unused = 0;
  for (int number = limit - 1; number >= 0 && unused < count; --number) {
    if (::fcntl(number, F_GETFD) < 0) ++unused;
  }
  if (unused == count) return {};
  return fail(cause::kDescriptorLimit, "{} needs {} free descriptors, and {} of {} are left",
              purpose, count, unused, limit);
}

Status require_address_space(std::size_t bytes, std::string_view purpose) {
  void* const trial = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (trial != MAP_FAILED) return check_errno(::munmap(trial, bytes), "munmap");
  return fail_errno(text("{} needs {} MiB of address space", purpose, divide_up(bytes, kMiB)),
                    ENOMEM);
}

std::size_t thread_stack_bytes() {
  std::size_t bytes = 0;
  pthread_attr_t defaults;
  ::pthread_attr_init(&defaults);
  ::pthread_attr_getstacksize(&defaults, &bytes);
  ::pthread_attr_destroy(&defaults);
  return bytes;
}

}  // namespace gangway
