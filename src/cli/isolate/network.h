#pragma once

#include <string>

#include "base/descriptor.h"

// The private bridge between isolated ranks, made without iproute2, which images often lack.

namespace gangway::cli {

std::string bridge_address_of(int rank);

// In the calling process's network namespace.
Status create_bridge();

// The socket keeps acting on the namespace that it was opened in.
Result<Descriptor> open_netlink();

// Gives the calling process's new namespace a loopback, and an eth0 on the bridge in `netlink`'s.
Status join_bridge(const Descriptor& netlink, int rank);

}  // namespace gangway::cli
