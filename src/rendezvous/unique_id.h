#pragma once

#include <array>
#include <string>

#include "socket/endpoint.h"
#include "socket/protocol.h"

namespace gangway {

using PackedId = std::array<char, 128>;

// How to find a job's root and prove membership.
struct UniqueId {
  Key key{};
  Endpoint root;
  // From NCCL_COMM_ID: every rank derives the same id, and rank 0 starts the root in its init.
  bool preset = false;

  // Keeps as many of the root's hosts as fit.
  PackedId pack() const;
  // Of any version.
  static bool is_gangways(const PackedId& packed);
  static Result<UniqueId> unpack(const PackedId& packed);

  // `address` is HOST:PORT or [IPV6]:PORT.
  static Result<UniqueId> from_address(const std::string& address, const std::string& secret);
};

}  // namespace gangway
