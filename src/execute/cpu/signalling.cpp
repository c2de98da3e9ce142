#include "execute/cpu/signalling.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <thread>

#include "base/deadline.h"

namespace gangway {
namespace {

constexpr int kSpins = 1000;
constexpr int kLongestInterval = 255;
// Beside a busy neighbour one yield costs a whole time slice, so yields are bounded by time.
constexpr auto kYieldingTime = std::chrono::microseconds(200);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

int usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

// Sequential consistency on both words: either the reader sees the value, or we see its note.
void post(Signal& signal, std::uint32_t value) {
  std::atomic_ref(signal.value).store(value);
  if (std::atomic_ref(signal.note).load() != 0) {
    ::syscall(SYS_futex, &signal.value, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

// A rank with one core has probably been given it for itself, as mpirun and Slurm do.
Spinner::Spinner(int ranks_on_machine)
    : crowded_(usable_cores() > 1 && ranks_on_machine > usable_cores()) {}

bool Spinner::sees(Signal& signal, std::uint32_t wanted) {
  if (crowded_) return false;
  if (left_out_ > 0) {
    --left_out_;
    return false;
  }
  for (int spin = 0; spin < kSpins; ++spin) {
    relax();
    if (has_reached(std::atomic_ref(signal.value).load(), wanted)) {
      interval_ /= 2;
      return true;
    }
  }
  left_out_ = interval_;
  interval_ = std::min(2 * interval_ + 1, kLongestInterval);
  return false;
}

bool await(Signal& signal, std::uint32_t wanted, std::chrono::milliseconds timeout) {
  const std::atomic_ref value(signal.value);
  for (const Deadline end = after(kYieldingTime); !passed(end);) {
    ::sched_yield();
    if (has_reached(value.load(), wanted)) return true;
  }

  const std::atomic_ref sleeping(signal.note);
  sleeping.store(1);
  if (const std::uint32_t seen = value.load(); !has_reached(seen, wanted)) {
    const timespec limit{timeout.count() / 1000, timeout.count() % 1000 * 1'000'000};
    ::syscall(SYS_futex, &signal.value, FUTEX_WAIT, seen, &limit, nullptr, 0);
  }
  sleeping.store(0);
  return has_reached(value.load(), wanted);
}

}  // namespace gangway
