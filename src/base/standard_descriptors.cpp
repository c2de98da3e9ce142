#include "base/standard_descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "base/fork.h"

namespace gangway {
namespace {

// Guarded by the lock on forks.
struct Placeholders {
  int guards = 0;
  std::array<bool, STDERR_FILENO + 1> held{};
};

}  // namespace

StandardDescriptorGuard::StandardDescriptorGuard() {
  const auto lock = hold_off_forks();
  auto& placeholders = of_this_process<Placeholders>();
  ++placeholders.guards;
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (::fcntl(number, F_GETFD) >= 0) continue;
    const int opened = ::open("/", O_PATH | O_CLOEXEC);
    if (opened > STDERR_FILENO) {
      ::close(opened);  // Another thread has taken the number.
    } else if (opened >= 0) {
      placeholders.held.at(opened) = true;
    }
  }
}

StandardDescriptorGuard::~StandardDescriptorGuard() {
  const auto lock = hold_off_forks();
  auto& placeholders = of_this_process<Placeholders>();
  if (--placeholders.guards > 0) return;
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    // The program may have put a file of its own there in the meantime.
    if (std::exchange(placeholders.held[number], false) &&
        (::fcntl(number, F_GETFL) & (O_PATH | O_ACCMODE)) == O_PATH) {
      ::close(number);
    }
  }
}

}  // namespace gangway
