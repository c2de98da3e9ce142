#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"
#include "transfer/key.h"

// What the two ends of a connection say. The initiator reads and writes the owner's memory, so two
// processes that use each other's have two connections. After a Hello from each and the negotiation
// of a link, the initiator sends Requests:
//
//   open    ->  opened, with the range and perhaps a handle to map it by; or unknown
//   write   ->  done, once the owner has scattered the slot
//   read    ->  done, once the owner has gathered into the slot
//
// Opens are answered in their order, and so are reads and writes. The owner also says "revoked" of
// a registration that has ended and whose handle it had given out.

namespace gangway::transfer {

inline constexpr std::size_t kMostPieces = 1024;
inline constexpr std::size_t kLargestMessage = 64 * kKiB;

struct Hello {
  Identity identity;
  std::string label;  // Who it says it is, for the log.
  bool has_rdma = false;
  std::string passed_over;  // The ways in which the initiator failed to connect.

  static auto fields(auto& self) {
    return std::tie(self.identity, self.label, self.has_rdma, self.passed_over);
  }
};

// A range of the owner's memory.
struct Piece {
  RegionId region{};
  std::uint64_t address = 0;
  std::uint32_t bytes = 0;

  static auto fields(auto& self) { return std::tie(self.region, self.address, self.bytes); }
};

struct Request {
  enum Kind : std::uint8_t { kOpen = 1, kRead, kWrite };

  std::uint8_t kind = 0;
  RegionId region{};  // To open.
  std::uint8_t channel = 0;
  std::uint8_t slot = 0;
  std::vector<Piece> pieces{};

  static auto fields(auto& self) {
    return std::tie(self.kind, self.region, self.channel, self.slot, self.pieces);
  }
};

// A registration, as a peer is told of it.
struct RegionInfo {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::optional<cuda::IpcHandle> handle{};  // Of the whole allocation.
  std::uint64_t offset = 0;                 // Within that.

  static auto fields(auto& self) {
    return std::tie(self.address, self.bytes, self.handle, self.offset);
  }

  bool holds(std::uint64_t start, std::uint64_t length) const {
    return start >= address && length <= bytes && start - address <= bytes - length;
  }
};

struct Reply {
  enum Kind : std::uint8_t { kOpened = 1, kUnknown, kDone, kRevoked };

  std::uint8_t kind = 0;
  RegionId region{};  // That is revoked.
  std::optional<RegionInfo> opened{};
  std::vector<std::uint32_t> refused{};  // The pieces that were left out, in rising order.

  static auto fields(auto& self) {
    return std::tie(self.kind, self.region, self.opened, self.refused);
  }
};

}  // namespace gangway::transfer
