#include "socket/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <memory>

#include "base/settings.h"

namespace gangway {
namespace {

struct InterfaceAddress {
  std::string interface;
  std::string host;
  int family;
  bool loopback;

  // Container engines' bridges rarely lead off the machine, and a unique id has little room.
  int unlikeliness() const {
    const bool inward = is_chosen_interface(interface, "docker,br-,virbr,cni,podman,veth");
    return (loopback ? 4 : inward ? 2 : 0) + (family == AF_INET6 ? 1 : 0);
  }
};

std::vector<InterfaceAddress> addresses_that_are_up() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<InterfaceAddress> all;
  for (const ifaddrs* found = first; found != nullptr; found = found->ifa_next) {
    if (found->ifa_addr == nullptr || (found->ifa_flags & IFF_UP) == 0) continue;
    const int family = found->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    all.push_back({found->ifa_name, numeric_host(found->ifa_addr), family,
                   (found->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return all;
}

}  // namespace

std::string numeric_host(const sockaddr* address) {
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

bool is_chosen_interface(std::string_view name, std::string_view choice) {
  const bool excludes = choice.starts_with('^');
  choice.remove_prefix(excludes ? 1 : 0);
  const bool whole = choice.starts_with('=');
  choice.remove_prefix(whole ? 1 : 0);
  const std::vector<std::string> entries = split(choice, ',');
  const bool listed = std::ranges::any_of(entries, [&](const std::string& entry) {
    const std::string wanted = entry.substr(0, entry.find(':'));  // NCCL allows a port here.
    return whole ? name.substr(0, name.find(':')) == wanted : name.starts_with(wanted);
  });
  return entries.empty() || listed != excludes;
}

std::vector<std::string> own_hosts() {
  const std::string choice = setting::kInterfaces.value();
  const std::string only = setting::kFamily.value();
  std::vector<InterfaceAddress> all = addresses_that_are_up();
  std::ranges::stable_sort(all, {}, &InterfaceAddress::unlikeliness);
  std::vector<std::string> hosts;
  for (auto& [interface, host, family, loopback] : all) {
    const bool wanted = family == AF_INET ? only != "AF_INET6"
                        : loopback        ? only == "AF_INET6"
                                          : only != "AF_INET";
    // A link-local address names an interface of ours, which means nothing to a peer.
    if (wanted && is_chosen_interface(interface, choice) && host.find('%') == std::string::npos) {
      hosts.push_back(std::move(host));
    }
  }
  return hosts;
}

std::string label_of(const std::string& host) {
  for (const InterfaceAddress& address : addresses_that_are_up()) {
    if (address.host == host) return address.interface;
  }
  return "";
}

std::string interface_with(const std::string& host) {
  const std::string label = label_of(host);
  return label.substr(0, label.find(':'));
}

Result<std::optional<PortRange>> allowed_ports() {
  const std::string given = setting::kPorts.value();
  if (given.empty()) return std::nullopt;
  const std::size_t dash = given.find('-');
  const auto first = parse_unsigned(given.substr(0, dash));
  const auto last = dash == std::string::npos ? first : parse_unsigned(given.substr(dash + 1));
  if (first && last && *first >= 1 && *first <= *last && *last <= UINT16_MAX) {
    return PortRange{static_cast<std::uint16_t>(*first), static_cast<std::uint16_t>(*last)};
  }
  return fail(Code::kInvalidArgument, "GANGWAY_PORTS={} is not FIRST-LAST, from 1 to 65535", given);
}

}  // namespace gangway
