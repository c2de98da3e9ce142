#include "peer/liveness.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>

#include "base/bytes.h"
#include "channel/host_status.h"

namespace gangway {
namespace {

constexpr std::size_t kPageBytes = 4 * kKiB;
constexpr int kSealFutureWrites = 0x10;  // From Linux 5.1.

pthread_mutex_t* mutex_in(const HostMapping& page) {
  return reinterpret_cast<pthread_mutex_t*>(page.get());
}

}  // namespace

Result<std::unique_ptr<LivenessLock>> LivenessLock::start() {
  GW_ASSIGN(auto memory, create_sealed_memory(kPageBytes, /*last_seal=*/false));
  GW_ASSIGN(auto page, map_sealed_memory(memory, kPageBytes));
  // The mutex holds pointers that this process follows.
  ::fcntl(memory.get(), F_ADD_SEALS, kSealFutureWrites);
  pthread_mutexattr_t attributes;
  ::pthread_mutexattr_init(&attributes);
  ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  const int failure = ::pthread_mutex_init(mutex_in(page), &attributes);
  ::pthread_mutexattr_destroy(&attributes);
  if (failure != 0) return fail_errno("making a robust mutex", failure);
  ::pthread_mutex_lock(mutex_in(page));
  return std::make_unique<LivenessLock>(std::move(memory), std::move(page));
}

LivenessLock::~LivenessLock() {
  ::pthread_mutex_unlock(mutex_in(page_));
  ::pthread_mutex_destroy(mutex_in(page_));
}

Result<PeerLiveness> PeerLiveness::open(const Descriptor& memory) {
  PeerLiveness liveness;
  GW_ASSIGN(liveness.page_, map_sealed_memory(memory, kPageBytes, /*writable=*/false));
  return liveness;
}

bool PeerLiveness::has_ended() const {
  // A mutex begins with the word that the kernel marks.
  return page_ &&
         (read_word(reinterpret_cast<std::uint32_t*>(page_.get())) & FUTEX_OWNER_DIED) != 0;
}

}  // namespace gangway
