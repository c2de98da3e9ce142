#include "base/sealed_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fork.h"
#include "base/memory_limit.h"

namespace gangway {

Result<Descriptor> create_sealed_memory(std::size_t bytes, bool last_seal) {
  // Past a cgroup's limit, fallocate does not fail: the process is killed.
  if (const auto headroom = memory_headroom(); headroom && *headroom < bytes) {
    return fail(cause::kMemoryLimit, "{} bytes are needed and {} are left", bytes, *headroom);
  }
  // Past the limit on file sizes, it would be killed by SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
    return fail(Code::kExhausted, "a channel needs {} bytes, and `ulimit -f` allows a memfd {}",
                bytes, limit.rlim_cur);
  }
  const auto open = [] { return ::memfd_create("gangway", MFD_CLOEXEC | MFD_ALLOW_SEALING); };
  GW_ASSIGN(auto memory, Descriptor::adopt_privately(open, "memfd_create"));
  // Whoever first touches a page is charged for it, and that should not be the peer.
  while (::fallocate(memory.get(), 0, 0, static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) return fail_errno("fallocate", errno == ENOSPC ? ENOMEM : errno);
  }
  const int seals = F_SEAL_SHRINK | F_SEAL_GROW | (last_seal ? F_SEAL_SEAL : 0);
  GW_TRY(check_errno(::fcntl(memory.get(), F_ADD_SEALS, seals), "sealing a memfd"));
  return memory;
}

void HostUnmapper::operator()(std::byte* address) const { ::munmap(address, bytes); }

Result<HostMapping> map_sealed_memory(const Descriptor& memory, std::size_t bytes, bool writable) {
  const int seals = ::fcntl(memory.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(memory.get(), &status) != 0 ||
      std::cmp_not_equal(status.st_size, bytes)) {
    return fail(cause::kHostSharingFailed, "not a sealed memfd of {} bytes", bytes);
  }
  const auto no_fork = hold_off_forks();
  void* address = ::mmap(nullptr, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ,
                         MAP_SHARED | MAP_POPULATE, memory.get(), 0);
  if (address == MAP_FAILED) return fail_errno("mmap");
  ::madvise(address, bytes, MADV_DONTFORK);
  return HostMapping(static_cast<std::byte*>(address), HostUnmapper{bytes});
}

}  // namespace gangway
