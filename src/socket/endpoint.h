#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/descriptor.h"

namespace gangway {

using SocketName = std::array<std::uint8_t, 8>;

// All the ways to reach a listener. Its Unix sockets are found by name, in the client's own
// directories, since one volume may be mounted at a different path in each container.
struct Endpoint {
  SocketName name{};
  std::uint16_t port = 0;  // 0 without TCP.
  std::vector<std::string> hosts;

  static auto fields(auto& self) { return std::tie(self.name, self.port, self.hosts); }
};

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = 0;
  std::string label;     // For people.
  Descriptor directory;  // Of a socket file, which is addressed through it if the path is long.
  std::string file;

  int family() const { return storage.ss_family; }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

inline constexpr const char* kSystemDirectory = "/run/gangway";
inline constexpr std::string_view kBrokerSocketFile = "broker.sock";

// Where Unix sockets are made and looked for, the preferred first.
std::vector<std::string> meeting_directories();

SocketAddress abstract_address(const SocketName& name);
Result<SocketAddress> file_address(const std::string& directory, const SocketName& name);
Result<SocketAddress> file_address(const std::string& directory, std::string_view file);
// An Interruption ends the wait for a name server.
Result<std::vector<SocketAddress>> tcp_addresses(const std::string& host, std::uint16_t port);

struct HostAndPort {
  std::string host;  // In lower case, and possibly empty.
  std::uint16_t port;
};

// From HOST:PORT or [IPV6]:PORT.
std::optional<HostAndPort> parse_host_and_port(const std::string& address);

// Non-blocking.
Result<Descriptor> open_socket(int family);
Result<std::array<Descriptor, 2>> open_socket_pair();
Result<Descriptor> accept_from(const Descriptor& listener);

// On TCP, makes it fail with ETIMEDOUT once the other machine has not answered for so long. That
// machine's kernel answers for a process that is only stopped or busy.
void limit_silence(const Descriptor& socket, std::chrono::milliseconds limit);

// Whether a socket file is there that nobody listens on.
bool is_abandoned(const SocketAddress& address);

// Of a Unix socket, as this process's user namespace numbers it.
Result<uid_t> uid_of_peer(const Descriptor& socket);

}  // namespace gangway
