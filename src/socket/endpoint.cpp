#include "socket/endpoint.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <memory>

#include "base/interruption.h"
#include "base/resource_limits.h"
#include "base/settings.h"
#include "base/thread.h"
#include "socket/interfaces.h"

namespace gangway {
namespace {

std::string file_name(const SocketName& name) { return text("gangway-{}.sock", hex(name)); }

SocketAddress unix_address(std::string_view path, std::string label) {
  sockaddr_un raw{};
  raw.sun_family = AF_UNIX;
  path.copy(raw.sun_path, sizeof raw.sun_path - 1);
  SocketAddress address;
  std::memcpy(&address.storage, &raw, sizeof raw);
  address.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
  address.label = std::move(label);
  return address;
}

Result<std::vector<SocketAddress>> resolve(const std::string& host, std::uint16_t port, int flags) {
  addrinfo wanted{};
  wanted.ai_flags = flags;
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int result = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first);
  if (result == EAI_SYSTEM) return fail_errno(host);
  if (result != 0) return fail(Code::kSystem, "{}: {}", host, ::gai_strerror(result));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);

  std::vector<SocketAddress> addresses;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    SocketAddress& address = addresses.emplace_back();
    std::memcpy(&address.storage, found->ai_addr, found->ai_addrlen);
    address.size = found->ai_addrlen;
    address.label = text("{} port {}", numeric_host(found->ai_addr), port);
  }
  return addresses;
}

}  // namespace

std::vector<std::string> meeting_directories() {
  std::vector<std::string> directories{kSystemDirectory, "/dev/shm", "/tmp"};
  if (std::string chosen = setting::kDirectory.value(); !chosen.empty()) {
    directories.insert(directories.begin(), std::move(chosen));
  }
  return directories;
}

SocketAddress abstract_address(const SocketName& name) {
  return unix_address('\0' + file_name(name), "abstract socket");
}

Result<SocketAddress> file_address(const std::string& directory, const SocketName& name) {
  return file_address(directory, file_name(name));
}

Result<SocketAddress> file_address(const std::string& directory, std::string_view file) {
  const auto open = [&] { return ::open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC); };
  GW_ASSIGN(auto opened, Descriptor::adopt_privately(open, directory));
  std::string path = text("{}/{}", directory, file);
  if (path.size() >= sizeof(sockaddr_un::sun_path)) {
    path = text("/proc/self/fd/{}/{}", opened.get(), file);
  }
  SocketAddress address = unix_address(path, directory);
  address.directory = std::move(opened);
  address.file = file;
  return address;
}

Result<std::vector<SocketAddress>> tcp_addresses(const std::string& host, std::uint16_t port) {
  if (auto numeric = resolve(host, port, AI_NUMERICHOST)) return numeric;
  // Without descriptors the name would seem not to exist.
  GW_TRY(require_descriptors(3, "looking up a name"));
  // getaddrinfo cannot be interrupted, so it has a thread that may be left behind.
  GW_ASSIGN(auto wake_fd, WakeFd::create());
  const auto done = std::make_shared<WakeFd>(std::move(wake_fd));
  const auto answer = std::make_shared<std::promise<Result<std::vector<SocketAddress>>>>();
  auto addresses = answer->get_future();
  GW_ASSIGN(auto thread, start_thread("gangway-resolve", [=] {
              answer->set_value(resolve(host, port, 0));
              done->wake();
            }));
  if (poll_until(done->watch(), kNever)) return addresses.get();
  thread.detach();
  return fail(check_interruption().error());
}

std::optional<HostAndPort> parse_host_and_port(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  std::string host = lowercase(trim(address.substr(0, colon)));
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const auto port = parse_unsigned(address.substr(colon + 1));
  const bool plain = host.find_first_of(",/[] ") == std::string::npos && !host.ends_with(':');
  if (!plain || !port || *port == 0 || *port > UINT16_MAX) return std::nullopt;
  return HostAndPort{std::move(host), static_cast<std::uint16_t>(*port)};
}

Result<Descriptor> open_socket(int family) {
  const auto open = [&] { return ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); };
  GW_ASSIGN(auto socket, Descriptor::adopt_privately(open, "socket"));
  const int on = 1;
  // Accepted sockets inherit these. No closed connection of ours may keep a root from its port.
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (family != AF_UNIX) ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

Result<std::array<Descriptor, 2>> open_socket_pair() {
  std::array<int, 2> ends{};
  GW_TRY(
      check_errno(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()),
                  "socketpair"));
  return std::array{Descriptor(ends[0]), Descriptor(ends[1])};
}

Result<Descriptor> accept_from(const Descriptor& listener) {
  return Descriptor::adopt_privately(
      [&] { return ::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); },
      "accept");
}

void limit_silence(const Descriptor& socket, std::chrono::milliseconds limit) {
  constexpr int kLongestPause = 10;
  const auto milliseconds = static_cast<int>(limit.count());
  const int pause = std::clamp(milliseconds / 4000, 1, kLongestPause);
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket.get(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_KEEPIDLE, pause);
  set(IPPROTO_TCP, TCP_KEEPINTVL, pause);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool is_abandoned(const SocketAddress& address) {
  const auto socket = open_socket(AF_UNIX);
  return socket && ::connect(socket->get(), address.get(), address.size) != 0 &&
         errno == ECONNREFUSED;
}

Result<uid_t> uid_of_peer(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  GW_TRY(check_errno(::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size),
                     "SO_PEERCRED"));
  return peer.uid;
}

}  // namespace gangway
