#include "execute/cpu/signalling.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <thread>

#include "base/deadline.h"

namespace gangway {
namespace {

constexpr int kSpins = 1000;
// Beside a busy neighbour one yield costs a whole time slice, so yields are bounded by time.
constexpr auto kYieldingTime = std::chrono::microseconds(200);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

// Sequential consistency on both words: either the reader sees the value, or we see its note.
void post(Signal& signal, std::uint32_t value) {
  std::atomic_ref(signal.value).store(value);
  if (std::atomic_ref(signal.note).load() != 0) {
    ::syscall(SYS_futex, &signal.value, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

bool await(Signal& signal, std::uint32_t wanted, bool crowded, std::chrono::milliseconds patience) {
  const std::atomic_ref value(signal.value);
  for (int spin = crowded ? kSpins - 1 : 0; spin < kSpins; ++spin) {
    if (has_reached(value.load(), wanted)) return true;
    relax();
  }
  for (const Deadline end = after(kYieldingTime); !passed(end);) {
    ::sched_yield();
    if (has_reached(value.load(), wanted)) return true;
  }

  const std::atomic_ref sleeping(signal.note);
  sleeping.store(1);
  if (const std::uint32_t seen = value.load(); !has_reached(seen, wanted)) {
    const timespec timeout{patience.count() / 1000, patience.count() % 1000 * 1'000'000};
    ::syscall(SYS_futex, &signal.value, FUTEX_WAIT, seen, &timeout, nullptr, 0);
  }
  sleeping.store(0);
  return has_reached(value.load(), wanted);
}

int usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace gangway
