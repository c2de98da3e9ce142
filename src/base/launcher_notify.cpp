#include "base/launcher_notify.h"

#include <atomic>
#include <cstddef>
#include <cstdlib>

#include "base/descriptor.h"

namespace gangway {

socklen_t launcher_address(std::string_view token, sockaddr_un& address) noexcept {
  // With a fixed prefix, a stray value cannot name another program's socket.
  constexpr std::string_view kPrefix = "gangway-run-";
  address = {};
  address.sun_family = AF_UNIX;
  std::size_t used = 1;
  for (const std::string_view part : {kPrefix, token}) {
    used += part.copy(address.sun_path + used, sizeof address.sun_path - used);
  }
  return static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + used);
}

void notify_launcher() noexcept {
  static std::atomic<bool> told{false};
  if (told.load(std::memory_order_relaxed) || told.exchange(true)) return;
  const char* token = std::getenv(kLauncherVariable);
  if (token == nullptr) return;

  const int number = errno;
  if (const Descriptor sender(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)); sender) {
    sockaddr_un address{};
    const socklen_t length = launcher_address(token, address);
    // If the queue is full, the launcher has been told already.
    ::sendto(sender.get(), "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&address), length);
  }
  errno = number;
}

}  // namespace gangway
