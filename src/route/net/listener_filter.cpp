#include "route/net/listener_filter.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "socket/interfaces.h"

namespace gangway::net {
namespace {

constexpr std::uint32_t kFlagsOffset = 13;  // The filter sees a packet from its TCP header on.
constexpr sock_filter kPass = BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);
constexpr sock_filter kDrop = BPF_STMT(BPF_RET | BPF_K, 0);

sockaddr_in6 bound_address(int socket) {
  sockaddr_in6 bound{};  // The port is at the same place in both families.
  socklen_t size = sizeof bound;
  ::getsockname(socket, reinterpret_cast<sockaddr*>(&bound), &size);
  return bound;
}

ino_t inode_of(int socket) {
  struct stat status {};
  return ::fstat(socket, &status) == 0 ? status.st_ino : 0;
}

void pass_if_from(const std::string& host, int family, std::vector<sock_filter>& program) {
  std::array<std::uint32_t, 4> words{};
  if (::inet_pton(family, host.c_str(), words.data()) != 1) return;
  const std::uint32_t count = family == AF_INET ? 1 : 4;
  const auto source = static_cast<std::uint32_t>(SKF_NET_OFF + (family == AF_INET ? 12 : 8));
  for (std::uint32_t word = 0; word < count; ++word) {
    const auto past_pass = static_cast<std::uint8_t>(2 * (count - word) - 1);
    program.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, source + 4 * word));
    program.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(words.at(word)), 0, past_pass));
  }
  program.push_back(kPass);
}

}  // namespace

std::set<int> ListenerFilter::listeners() {
  std::set<int> found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const auto number =
        static_cast<int>(parse_unsigned(entry.path().filename().native()).value_or(0));
    int listens = 0;
    socklen_t size = sizeof listens;
    if (::getsockopt(number, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0)
      found.insert(number);
  }
  return found;
}

Status ListenerFilter::guard(const std::set<int>& before, std::span<const std::byte> address) {
  const std::string_view packed(reinterpret_cast<const char*>(address.data()), address.size());
  for (const int socket : listeners()) {
    const sockaddr_in6 bound = bound_address(socket);
    const std::string_view port(reinterpret_cast<const char*>(&bound.sin6_port),
                                sizeof bound.sin6_port);
    // Ours listen on every address, and UCX's on one. An IPv4 address lies where the work item
    // would.
    const bool on_one =
        bound.sin6_family == AF_INET
            ? bound.sin6_flowinfo != INADDR_ANY
            : bound.sin6_family == AF_INET6 && !IN6_IS_ADDR_UNSPECIFIED(&bound.sin6_addr);
    if (!on_one || before.contains(socket) || packed.find(port) == std::string_view::npos) continue;
    guarded_[socket] = inode_of(socket);
    host_ = numeric_host(reinterpret_cast<const sockaddr*>(&bound));
  }
  if (guarded_.empty())
    return fail(cause::kUcxFailed, "its port cannot be guarded, since /proc does not show it");
  return apply();
}

bool ListenerFilter::is_intact() const {
  return std::ranges::all_of(
      guarded_, [](const auto& entry) { return inode_of(entry.first) == entry.second; });
}

Status ListenerFilter::admit(std::span<const std::string> hosts) {
  admitted_.insert(hosts.begin(), hosts.end());
  return apply();
}

Status ListenerFilter::stop_admitting(std::span<const std::string> hosts) {
  for (const std::string& host : hosts) admitted_.extract(host);
  return apply();
}

// Accepted sockets inherit the filter, so it judges only the packet that opens a connection.
Status ListenerFilter::apply() const {
  for (const auto& [socket, inode] : guarded_) {
    if (inode_of(socket) != inode) continue;
    std::vector<sock_filter> program{BPF_STMT(BPF_LD | BPF_B | BPF_ABS, kFlagsOffset),
                                     BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN, 1, 0), kPass};
    const int family = bound_address(socket).sin6_family;
    for (const std::string& host : std::set(admitted_.begin(), admitted_.end()))
      pass_if_from(host, family, program);
    program.push_back(kDrop);
    const sock_fprog attached{static_cast<unsigned short>(program.size()), program.data()};
    if (::setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &attached, sizeof attached) != 0) {
      return fail(cause::kUcxFailed, "{}", fail_errno("guarding its port").value().detail);
    }
  }
  return {};
}

}  // namespace gangway::net
