#pragma once

#include <list>
#include <string>
#include <vector>

#include "base/error.h"
#include "channel/doorbells.h"
#include "route/net/transport.h"

// One link's two directions across a network. It does for a rank's doorbells what the broker does
// for a relay's, with the other half of the work done by the peer's conduit.
//
// A sender may be a few messages ahead of each slot's reader, so that no round trip lies between
// two small calls. What finds its slot taken is kept until that is free.

namespace gangway::net {

// Each user of a link has a bank of rows, whose extents count from an offset of its own.
inline constexpr std::uint32_t kBanks = 3;
inline constexpr std::uint32_t kRowsPerBank = 16;
inline constexpr std::uint32_t kRows = kBanks * kRowsPerBank;

// As Doorbells.
struct NetDoorbells {
  std::array<SignalRow, kRows> for_rank;
  std::array<SignalRow, kRows> for_courier;
};

// Random, and told only to the peer, over the connection on which both proved the job's key.
using Secret = std::array<std::uint8_t, 16>;

struct Envelope {
  enum Kind : std::uint8_t { kData, kReceipt, kFarewell, kFarewellHeard };

  Secret secret{};
  std::uint32_t begin = 0;  // In the box.
  std::uint32_t tag = 0;
  std::uint16_t row = 0;
  std::uint8_t kind = kData;
  std::uint8_t number = 0;  // Within its row.
  std::array<std::uint8_t, kRows>
      read{};  // How many messages of each row the sender's rank has read.
};

class Conduit {
 public:
  Conduit(NetDoorbells& doorbells, std::span<std::byte> inbox, std::span<std::byte> outbox);

  const Secret& secret() const { return secret_; }
  Status connect(Transport& transport, const std::string& address, const Secret& peers);
  void disconnect(Transport& transport);

  // The first row of the bank for this offset of the boxes. Both ranks ask in the same order.
  std::uint32_t bank_at(std::size_t offset);

  bool advance(Transport& transport);
  void receive(Transport& transport, const Envelope& envelope, const Body& body);

  // Sends all that has been rung, and then asks the peer to say that it has it.
  void bid_farewell() { leaving_ = true; }
  bool may_leave() const { return peer_has_all_ || peer_left_ || failure() != nullptr; }

  bool is_sending() const;
  // Whether the transport holds none of its memory.
  bool is_idle() const;
  Outcome failure() const { return failure_ != nullptr ? failure_ : endpoint_.failure; }

 private:
  struct Outgoing {
    Envelope envelope;
    Operation operation;
  };

  struct Incoming {
    Envelope envelope;
    std::size_t bytes;
    std::vector<std::byte> kept{};  // Empty if it goes straight to its slot.
    Operation operation{};
  };

  struct Row {
    Outgoing outgoing;
    bool sending = false;
    std::uint8_t sent = 0;
    std::uint8_t read_by_peer = 0;
    std::uint8_t sent_after_large = 0;  // The value of `sent` after the latest large message.
    bool large_is_unread = false;

    std::list<Incoming> incoming;
    std::uint8_t delivered = 0;
    std::uint8_t read = 0;
    std::uint8_t reported = 0;  // The value of `read` that the peer was last told.
    bool holds_large = false;
  };

  bool advance_outgoing(Transport& transport, std::uint32_t number);
  bool advance_incoming(std::uint32_t number);
  bool advance_notes(Transport& transport);
  bool is_slot_free(std::uint32_t number);
  void send(Transport& transport, Outgoing& outgoing, std::span<const std::byte> body);

  NetDoorbells& doorbells_;
  const std::span<std::byte> inbox_;
  const std::span<std::byte> outbox_;
  const Secret secret_;
  Secret peers_secret_{};
  Endpoint endpoint_;
  std::vector<std::size_t> bank_offsets_;
  std::array<Row, kRows> rows_;
  Outgoing note_;
  Outcome failure_ = nullptr;
  bool receipt_is_due_ = false;
  bool leaving_ = false;
  bool said_farewell_ = false;
  bool owes_answer_ = false;
  bool peer_has_all_ = false;
  bool peer_left_ = false;
};

}  // namespace gangway::net
