#include "cli/isolate/network.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstring>

namespace gangway::cli {
namespace {

// Far from the index of any eth0: with equal indices at a veth's two ends, the kernel takes up to a
// second to notice that the link is up.
constexpr int kBridgeIndex = 1000;

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string attribute(unsigned short type, const std::string& payload) {
  std::string bytes =
      bytes_of(rtattr{static_cast<unsigned short>(RTA_LENGTH(payload.size())), type}) + payload;
  bytes.resize(RTA_ALIGN(bytes.size()));
  return bytes;
}

std::string link_header(const std::string& name, int index, unsigned flags) {
  ifinfomsg header{};
  header.ifi_index = index;
  header.ifi_flags = header.ifi_change = flags;
  return bytes_of(header) + attribute(IFLA_IFNAME, name + '\0');
}

Status create_link(const Descriptor& netlink, const std::string& link, std::string_view action) {
  const nlmsghdr header{static_cast<std::uint32_t>(NLMSG_LENGTH(link.size())), RTM_NEWLINK,
                        NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL, 0, 0};
  const std::string request = bytes_of(header) + link;
  GW_TRY(check_errno(::send(netlink.get(), request.data(), request.size(), 0), action));
  struct {
    nlmsghdr header;
    nlmsgerr body;
  } answer{};
  GW_TRY(check_errno(::recv(netlink.get(), &answer, sizeof answer, 0), action));
  if (answer.body.error != 0) return fail_errno(action, -answer.body.error);
  return {};
}

Status bring_up(std::string_view name, const std::string& address) {
  const std::string action = text("configuring {}", name);
  GW_ASSIGN(const auto socket,
            Descriptor::adopt(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), action));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  sockaddr_in own{};
  own.sin_family = AF_INET;
  ::inet_pton(AF_INET, address.c_str(), &own.sin_addr);
  std::memcpy(&request.ifr_addr, &own, sizeof own);
  GW_TRY(check_errno(::ioctl(socket.get(), SIOCSIFADDR, &request), action));
  request.ifr_flags = IFF_UP | IFF_BROADCAST | IFF_MULTICAST;
  return check_errno(::ioctl(socket.get(), SIOCSIFFLAGS, &request), action);
}

}  // namespace

std::string bridge_address_of(int rank) {
  return text("10.77.{}.{}", (rank + 1) / 256, (rank + 1) % 256);
}

Result<Descriptor> open_netlink() {
  return Descriptor::adopt(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE),
                           "opening a netlink socket");
}

Status create_bridge() {
  GW_ASSIGN(const auto netlink, open_netlink());
  return create_link(netlink,
                     link_header("bridge", kBridgeIndex, IFF_UP) +
                         attribute(IFLA_LINKINFO, attribute(IFLA_INFO_KIND, "bridge")),
                     "creating a bridge");
}

Status join_bridge(const Descriptor& netlink, int rank) {
  const std::string our_end =
      link_header("eth0", 0, 0) + attribute(IFLA_NET_NS_PID, bytes_of(::getpid()));
  const std::string pair = attribute(IFLA_INFO_KIND, "veth") +
                           attribute(IFLA_INFO_DATA, attribute(VETH_INFO_PEER, our_end));
  GW_TRY(create_link(netlink,
                     link_header(text("rank{}", rank), kBridgeIndex + 1 + rank, IFF_UP) +
                         attribute(IFLA_MASTER, bytes_of(kBridgeIndex)) +
                         attribute(IFLA_LINKINFO, pair),
                     "creating a veth pair"));
  GW_TRY(bring_up("lo", "127.0.0.1"));
  return bring_up("eth0", bridge_address_of(rank));
}

}  // namespace gangway::cli
