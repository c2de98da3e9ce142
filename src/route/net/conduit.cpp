#include "route/net/conduit.h"

#include <algorithm>

#include "base/random.h"
#include "cause/catalogue.h"

namespace gangway::net {
namespace {

// The unread messages that a row may have. Only one of them may be large, since keeping it would
// cost a copy.
constexpr std::uint8_t kWindow = 8;
constexpr std::size_t kLargestKept = 128 * kKiB;

std::uint8_t ahead(std::uint8_t count, std::uint8_t of) {
  return static_cast<std::uint8_t>(count - of);
}

}  // namespace

Conduit::Conduit(NetDoorbells& doorbells, std::span<std::byte> inbox, std::span<std::byte> outbox)
    : doorbells_(doorbells),
      inbox_(inbox),
      outbox_(outbox),
      secret_(random_bytes<sizeof(Secret)>()) {}

Status Conduit::connect(Transport& transport, const std::string& address, const Secret& peers) {
  peers_secret_ = peers;
  const Outcome failure = transport.connect(std::as_bytes(std::span(address)), endpoint_);
  return failure == nullptr ? Status() : fail(cause::kUcxFailed, "connecting: {}", failure);
}

void Conduit::disconnect(Transport& transport) { transport.close(endpoint_); }

std::uint32_t Conduit::bank_at(std::size_t offset) {
  if (std::ranges::count(bank_offsets_, offset) == 0) bank_offsets_.push_back(offset);
  return static_cast<std::uint32_t>(std::ranges::find(bank_offsets_, offset) -
                                    bank_offsets_.begin()) *
         kRowsPerBank;
}

bool Conduit::advance(Transport& transport) {
  bool moved = false;
  const auto rows = static_cast<std::uint32_t>(bank_offsets_.size()) * kRowsPerBank;
  // First, so that what is sent next carries the receipts.
  for (std::uint32_t number = 0; number < rows; ++number) moved |= advance_incoming(number);
  if (endpoint_.handle == nullptr || failure() != nullptr) return moved;
  for (std::uint32_t number = 0; number < rows; ++number)
    moved |= advance_outgoing(transport, number);
  return advance_notes(transport) || moved;
}

void Conduit::send(Transport& transport, Outgoing& outgoing, std::span<const std::byte> body) {
  outgoing.envelope.secret = peers_secret_;
  for (std::uint32_t number = 0; number < kRows; ++number) {
    outgoing.envelope.read[number] = rows_[number].reported = rows_[number].read;
  }
  receipt_is_due_ = false;
  transport.send(endpoint_, std::as_bytes(std::span(&outgoing.envelope, 1)), body,
                 outgoing.operation);
}

bool Conduit::advance_outgoing(Transport& transport, std::uint32_t number) {
  Row& row = rows_[number];
  SignalRow& rung = doorbells_.for_courier[number];
  bool moved = false;
  if (const std::uint32_t word = row.sending ? 0 : read_flag(rung.filled); word != 0) {
    const std::size_t offset = bank_offsets_[number / kRowsPerBank];
    const auto extent = Extent::unpack(word, outbox_.size() - offset);
    if (!extent) {
      failure_ = "a doorbell names bytes beyond the outbox";
      return false;
    }
    const auto body = outbox_.subspan(offset + extent->begin, extent->end - extent->begin);
    const bool large = body.size() > kLargestKept;
    const bool must_wait =
        ahead(row.sent, row.read_by_peer) >= kWindow || (large && row.large_is_unread);
    if (must_wait && !leaving_) return false;

    write_flag(rung.filled, 0);
    row.outgoing.envelope = {.begin = static_cast<std::uint32_t>(offset + extent->begin),
                             .tag = read_word(rung.tags),
                             .row = static_cast<std::uint16_t>(number),
                             .number = row.sent++};
    if (large) row.sent_after_large = row.sent;
    row.large_is_unread |= large;
    moved = row.sending = true;
    send(transport, row.outgoing, body);
  }
  if (!row.sending || !row.outgoing.operation.done) return moved;
  row.sending = false;
  failure_ = failure_ != nullptr ? failure_ : row.outgoing.operation.failure;
  if (failure_ == nullptr) write_flag(doorbells_.for_rank[number].freed, 1);
  return true;
}

bool Conduit::is_slot_free(std::uint32_t number) {
  Row& row = rows_[number];
  Signal& freed = doorbells_.for_courier[number].freed;
  if (row.read != row.delivered && read_flag(freed) != 0) {
    write_flag(freed, 0);
    ++row.read;
    receipt_is_due_ |= row.holds_large || ahead(row.read, row.reported) >= kWindow / 2;
  }
  return row.read == row.delivered;
}

bool Conduit::advance_incoming(std::uint32_t number) {
  Row& row = rows_[number];
  if (!is_slot_free(number) || row.incoming.empty()) return false;
  // A message in many pieces can be overtaken.
  const auto next = std::ranges::find(row.incoming, row.delivered, [](const Incoming& incoming) {
    return incoming.envelope.number;
  });
  if (next == row.incoming.end() || !next->operation.done) return false;
  if (next->operation.failure != nullptr) {
    failure_ = next->operation.failure;
    return false;
  }
  std::ranges::copy(next->kept, inbox_.begin() + next->envelope.begin);
  row.holds_large = next->bytes > kLargestKept;
  ++row.delivered;
  write_word(doorbells_.for_rank[number].tags, next->envelope.tag);
  write_flag(doorbells_.for_rank[number].filled, 1);
  row.incoming.erase(next);
  return true;
}

bool Conduit::advance_notes(Transport& transport) {
  if (!note_.operation.done) return false;
  const auto has_more = [&] {
    return is_sending() || std::ranges::any_of(doorbells_.for_courier, [](const SignalRow& rung) {
             return read_flag(rung.filled) != 0;
           });
  };
  if (owes_answer_ && is_idle()) {
    note_.envelope = {.kind = Envelope::kFarewellHeard};
    owes_answer_ = false;
  } else if (leaving_ && !said_farewell_ && !has_more()) {
    note_.envelope = {.kind = Envelope::kFarewell};
    said_farewell_ = true;
  } else if (receipt_is_due_ && !peer_left_) {
    note_.envelope = {.kind = Envelope::kReceipt};
  } else {
    return false;
  }
  send(transport, note_, {});
  return true;
}

void Conduit::receive(Transport& transport, const Envelope& envelope, const Body& body) {
  for (std::uint32_t number = 0; number < kRows; ++number) {
    Row& row = rows_[number];
    if (ahead(envelope.read[number], row.read_by_peer) > ahead(row.sent, row.read_by_peer))
      continue;
    row.large_is_unread &= ahead(row.sent_after_large, row.read_by_peer) >
                           ahead(envelope.read[number], row.read_by_peer);
    row.read_by_peer = envelope.read[number];
  }
  if (envelope.kind == Envelope::kFarewell) peer_left_ = owes_answer_ = true;
  if (envelope.kind == Envelope::kFarewellHeard) peer_has_all_ = true;
  if (envelope.kind != Envelope::kData) return;

  // A peer that leaves sends one more than the window.
  if (envelope.row >= kRows || envelope.begin > inbox_.size() ||
      body.bytes > inbox_.size() - envelope.begin ||
      rows_[envelope.row].incoming.size() > kWindow) {
    failure_ = "the peer sent more than the inbox holds";
    return;
  }
  Row& row = rows_[envelope.row];
  const bool goes_straight = is_slot_free(envelope.row) && envelope.number == row.delivered;
  Incoming& incoming = row.incoming.emplace_back(Incoming{envelope, body.bytes});
  if (!goes_straight) incoming.kept.resize(body.bytes);
  transport.take(body, goes_straight ? inbox_.data() + envelope.begin : incoming.kept.data(),
                 incoming.operation);
}

bool Conduit::is_sending() const {
  return failure() == nullptr && std::ranges::any_of(rows_, &Row::sending);
}

bool Conduit::is_idle() const {
  return note_.operation.done && std::ranges::all_of(rows_, [](const Row& row) {
           return row.outgoing.operation.done &&
                  std::ranges::all_of(row.incoming, &Operation::done, &Incoming::operation);
         });
}

}  // namespace gangway::net
