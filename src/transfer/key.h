#pragma once

#include <array>
#include <span>

#include "socket/endpoint.h"
#include "socket/protocol.h"
#include "topology/identity.h"

namespace gangway::transfer {

// Which process of which machine. A front end compares two, to see whether transfers are worth
// trying.
struct Origin {
  std::array<std::uint8_t, 8> machine{};  // A hash of the boot id, or zeros if that is unreadable.
  ProcessToken process{};

  static auto fields(auto& self) { return std::tie(self.machine, self.process); }
  bool operator==(const Origin&) const = default;

  static Origin own();
  bool may_be_a_neighbour_of(const Origin& other) const;
};

// Random, so that a peer can name only the registrations whose keys it was given.
using RegionId = std::array<std::uint8_t, 16>;

// All that a peer needs to read and write one registration. The program passes it on by its own
// means, and whoever sees it has the same access.
struct MemoryKey {
  static constexpr std::size_t kPackedBytes = 192;  // UCX carries at most 255.

  Origin origin;
  Key secret{};
  RegionId region{};
  Endpoint endpoint;

  static auto fields(auto& self) {
    return std::tie(self.origin, self.secret, self.region, self.endpoint);
  }

  // Leaves out the last addresses of an endpoint that has too many.
  void pack(std::span<char, kPackedBytes> packed) const;
  static Result<MemoryKey> unpack(std::span<const char, kPackedBytes> packed);
};

}  // namespace gangway::transfer
