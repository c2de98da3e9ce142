#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

// This network namespace's addresses, and the ports that may be used on them.

namespace gangway {

std::string numeric_host(const sockaddr* address);

// Follows NCCL_SOCKET_IFNAME's rules: prefixes, whole names after "=", and all others after "^".
bool is_chosen_interface(std::string_view name, std::string_view choice);

// Those on the chosen interfaces, the likeliest to lead to another machine first.
std::vector<std::string> own_hosts();

// Empty if no interface has that address.
std::string interface_with(const std::string& host);
// The same, or such as eth0:1 if the address has a label of its own.
std::string label_of(const std::string& host);

struct PortRange {
  std::uint16_t first;
  std::uint16_t last;
};

// Follows GANGWAY_PORTS. Nothing if any port will do.
Result<std::optional<PortRange>> allowed_ports();

}  // namespace gangway
