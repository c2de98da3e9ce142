#include "cli/process/pid_number.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <optional>

#include "base/pid_namespace.h"
#include "base/random.h"
#include "base/thread.h"

namespace gangway::cli {
namespace {

constexpr std::uint64_t kCycle = 4096;

// Threads draw from the same numbers as processes.
std::optional<std::uint64_t> use_up_a_number() {
  std::uint64_t used = 0;
  if (!start_thread("gangway-pid", [&] { used = ::syscall(SYS_gettid); })) return std::nullopt;
  return used;
}

}  // namespace

void advance_to_distinct_pid() {
  const auto dice = random_bytes<2>();
  const std::uint64_t wanted = pid_namespace_inode().value_or(dice[0] * 256U + dice[1]);
  for (std::uint64_t before = kCycle;;) {
    const auto used = use_up_a_number();
    if (!used) return;
    const std::uint64_t left = (wanted - 1 - *used) % kCycle;
    // If another process took the number, one just after it serves as well as another lap would.
    if (left == 0 || left > before) return;
    before = left;
  }
}

}  // namespace gangway::cli
