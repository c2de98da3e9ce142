#pragma once

#include <memory>
#include <vector>

#include "base/error.h"
#include "channel/doorbells.h"
#include "route/net/ucx_module.h"

// A NetConnection is one link's UCX endpoint, with credits for flow control. The link's transport
// owns it, and a NetWorker advances it. It does for a rank's doorbells what the broker does on
// `relay`, with the other half of the work done by the peer's NetConnection.
//
// A sender may be a few messages ahead of each slot's reader, so that no round trip lies between
// two small sends. What finds its slot taken is kept until that is free. The receiver acknowledges
// each fragment as soon as it has it, whether or not its rank has read it, and a flush waits for
// that.

namespace gangway::net {

// Each user of a link has a bank of rows, whose extents count from an offset of its own.
inline constexpr std::uint32_t kBanks = 3;
inline constexpr std::uint32_t kRowsPerBank = 16;
inline constexpr std::uint32_t kRows = kBanks * kRowsPerBank;

// The rows have the meanings that they have in Doorbells.
struct NetDoorbells {
  std::array<SignalRow, kRows> for_rank;
  std::array<SignalRow, kRows> for_proxy;
  FlushSignals flush;
};

// Random, and told only to the peer, over the connection on which both proved the job's key.
using Secret = std::array<std::uint8_t, 16>;

// Goes with every fragment of a message, and alone as an acknowledgement or a ping.
struct Header {
  enum Kind : std::uint8_t { kData, kAck, kPing };

  Secret secret{};
  std::uint32_t begin = 0;   // Of the message, in the box.
  std::uint32_t bytes = 0;   // Of the message.
  std::uint32_t offset = 0;  // Of the fragment, in the message.
  std::uint32_t tag = 0;
  std::uint32_t fragments_received = 0;  // By the sender's process, so far.
  std::uint16_t row = 0;
  std::uint8_t kind = kData;
  std::uint8_t number = 0;  // Of the message, within its row.
  // The credits: how many messages of each row the sender's rank has read.
  std::array<std::uint8_t, kRows> read{};
};

class NetConnection {
 public:
  // `boxes` is the inbox and then the outbox, of equal size.
  NetConnection(NetDoorbells& doorbells, std::span<std::byte> boxes, std::size_t largest_fragment);

  const Secret& secret() const { return secret_; }
  Status register_boxes(UcxModule& ucx);
  // Only when it is_idle().
  void deregister_boxes(UcxModule& ucx) { ucx.deregister(region_); }
  void connect(std::unique_ptr<Endpoint> endpoint, const Secret& peers);
  void disconnect(UcxModule& ucx) { ucx.close(*endpoint_); }

  // The first row of the bank for this offset of the boxes. Both ranks ask in the same order.
  std::uint32_t bank_at(std::size_t offset);

  bool advance(UcxModule& ucx);
  void receive(UcxModule& ucx, const Header& header, const Body& body);

  // Has the peer answer at its next advance().
  void ping() { ping_is_due_ = true; }
  std::uint64_t messages_heard() const { return messages_heard_; }
  // From now on a flush does not wait for acknowledgements.
  void peer_has_left() { peer_left_ = true; }

  // Whether UCX holds none of its memory.
  bool is_idle() const;
  // Why the connection broke, or null.
  Outcome breakage() const { return endpoint_->failure; }
  // Any other reason why it has stopped working.
  const Status& health() const { return health_; }

 private:
  // The unread messages that a row may have.
  static constexpr std::uint8_t kWindow = 8;

  struct Outgoing {
    Header header;
    Operation operation;
  };

  struct Incoming {
    bool begun = false;
    bool goes_straight = false;  // To its slot, and otherwise into `kept`.
    bool is_being_fetched = false;
    std::uint32_t begin = 0;
    std::uint32_t bytes = 0;
    std::uint32_t tag = 0;
    std::size_t missing = 0;
    std::vector<std::byte> kept{};
    Operation operation{};
  };

  struct Row {
    Outgoing outgoing;
    bool sending = false;
    std::size_t unsent = 0;  // The bytes of the message that no fragment has taken yet.
    std::uint8_t sent = 0;
    std::uint8_t read_by_peer = 0;
    std::uint8_t sent_after_large = 0;  // The value of `sent` after the latest large message.
    bool large_is_unread = false;

    std::array<Incoming, kWindow> incoming;  // By number.
    std::uint8_t delivered = 0;
    std::uint8_t read = 0;
    std::uint8_t reported = 0;  // The value of `read` that the peer was last told.
    bool holds_large = false;
  };

  bool advance_outgoing(UcxModule& ucx, std::uint32_t number);
  bool begin_message(std::uint32_t number);
  void send_fragment(UcxModule& ucx, Row& row);
  bool advance_incoming(std::uint32_t number);
  bool advance_acks(UcxModule& ucx);
  bool advance_flush();
  void take_credits(const Header& header);
  Status take_fragment(UcxModule& ucx, const Header& header, const Body& body);
  void count_fragment();
  bool is_slot_free(std::uint32_t number);
  bool succeeded(const Operation& operation);
  void send(UcxModule& ucx, Outgoing& outgoing, std::span<const std::byte> body, bool eager);

  NetDoorbells& doorbells_;
  const std::span<std::byte> inbox_;
  const std::span<std::byte> outbox_;
  const std::size_t largest_fragment_;
  const Secret secret_;
  Secret peers_secret_{};
  Region region_;
  std::unique_ptr<Endpoint> endpoint_ = std::make_unique<Endpoint>();
  std::vector<std::size_t> bank_offsets_;
  std::array<Row, kRows> rows_;
  Outgoing ack_;
  Status health_;
  std::uint32_t fragments_sent_ = 0;
  std::uint32_t fragments_acknowledged_ = 0;
  std::uint32_t fragments_received_ = 0;
  std::uint64_t messages_heard_ = 0;
  bool ack_is_due_ = false;
  bool ping_is_due_ = false;
  bool peer_left_ = false;
};

}  // namespace gangway::net
