#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string_view>

// How `gangway run` learns that its program called the library. The socket is abstract and named in
// the environment, so it needs neither a directory nor an inherited descriptor.

namespace gangway {

inline constexpr const char* kLauncherVariable = "_GANGWAY_LAUNCHER";

// The address for that variable's value. Returns its length.
socklen_t launcher_address(std::string_view token, sockaddr_un& address) noexcept;

// Sends at most once in a process, never waits, and leaves errno alone.
void notify_launcher() noexcept;

}  // namespace gangway
