#include "route/net/conduit.h"

#include <algorithm>

#include "base/random.h"
#include "base/thread.h"
#include "cause/catalogue.h"

namespace gangway::net {
namespace {

// Only one of a row's unread messages may be larger, since keeping it would cost a copy.
constexpr std::size_t kLargestKept = 128 * kKiB;

std::uint8_t ahead(std::uint8_t count, std::uint8_t of) {
  return static_cast<std::uint8_t>(count - of);
}

Failure overflow() { return fail(Code::kRemote, "a peer sent more than its inbox holds"); }

}  // namespace

Conduit::Conduit(NetDoorbells& doorbells, std::span<std::byte> boxes, std::size_t largest_fragment)
    : doorbells_(doorbells),
      inbox_(boxes.first(boxes.size() / 2)),
      outbox_(boxes.last(boxes.size() / 2)),
      largest_fragment_(largest_fragment),
      secret_(random_bytes<sizeof(Secret)>()) {}

Status Conduit::register_boxes(Transport& transport) {
  const Outcome failure = transport.register_memory({inbox_.data(), 2 * inbox_.size()}, region_);
  if (failure == nullptr) return {};
  return fail(cause::kUcxFailed, "registering {} KiB, which `ulimit -l` must allow: {}",
              2 * inbox_.size() / kKiB, failure);
}

void Conduit::connect(std::unique_ptr<Endpoint> endpoint, const Secret& peers) {
  endpoint_ = std::move(endpoint);
  peers_secret_ = peers;
}

std::uint32_t Conduit::bank_at(std::size_t offset) {
  if (std::ranges::count(bank_offsets_, offset) == 0) bank_offsets_.push_back(offset);
  return static_cast<std::uint32_t>(std::ranges::find(bank_offsets_, offset) -
                                    bank_offsets_.begin()) *
         kRowsPerBank;
}

bool Conduit::advance(Transport& transport) {
  bool moved = false;
  const auto rows = static_cast<std::uint32_t>(bank_offsets_.size()) * kRowsPerBank;
  // First, so that what is sent next carries the credits.
  for (std::uint32_t number = 0; number < rows; ++number) moved |= advance_incoming(number);
  if (endpoint_->handle != nullptr && breakage() == nullptr && health_) {
    for (std::uint32_t number = 0; number < rows; ++number) {
      moved |= advance_outgoing(transport, number);
    }
    moved |= advance_acks(transport);
  }
  return advance_flush() || moved;
}

bool Conduit::succeeded(const Operation& operation) {
  if (endpoint_->failure == nullptr) endpoint_->failure = operation.failure;
  return operation.done && operation.failure == nullptr;
}

void Conduit::send(Transport& transport, Outgoing& outgoing, std::span<const std::byte> body,
                   bool eager) {
  outgoing.envelope.secret = peers_secret_;
  outgoing.envelope.fragments_received = fragments_received_;
  for (std::uint32_t number = 0; number < kRows; ++number) {
    outgoing.envelope.read[number] = rows_[number].reported = rows_[number].read;
  }
  ack_is_due_ = false;
  transport.send(*endpoint_, std::as_bytes(std::span(&outgoing.envelope, 1)), body, region_, eager,
                 outgoing.operation);
}

bool Conduit::advance_outgoing(Transport& transport, std::uint32_t number) {
  Row& row = rows_[number];
  bool moved = !row.sending && begin_message(number);
  if (moved) send_fragment(transport, row);
  for (; row.sending && succeeded(row.outgoing.operation); moved = true) {
    if (row.unsent > 0) {
      send_fragment(transport, row);
    } else {
      row.sending = false;
      write_flag(doorbells_.for_rank[number].freed, 1);
    }
  }
  return moved;
}

bool Conduit::begin_message(std::uint32_t number) {
  Row& row = rows_[number];
  SignalRow& rung = doorbells_.for_courier[number];
  const std::uint32_t word = read_flag(rung.filled);
  if (word == 0) return false;
  const std::size_t offset = bank_offsets_[number / kRowsPerBank];
  const auto extent = Extent::unpack(word, outbox_.size() - offset);
  if (!extent) {
    health_ = fail(Code::kInternal, "a doorbell names bytes beyond the outbox");
    return false;
  }
  const std::size_t bytes = extent->end - extent->begin;
  const bool large = bytes > kLargestKept;
  if (ahead(row.sent, row.read_by_peer) >= kWindow || (large && row.large_is_unread)) return false;

  write_flag(rung.filled, 0);
  row.outgoing.envelope = {.begin = static_cast<std::uint32_t>(offset + extent->begin),
                           .bytes = static_cast<std::uint32_t>(bytes),
                           .tag = read_word(rung.tags),
                           .row = static_cast<std::uint16_t>(number),
                           .number = row.sent++};
  if (large) row.sent_after_large = row.sent;
  row.large_is_unread |= large;
  row.unsent = bytes;
  row.sending = true;
  return true;
}

void Conduit::send_fragment(Transport& transport, Row& row) {
  Envelope& envelope = row.outgoing.envelope;
  const std::size_t bytes = std::min(row.unsent, largest_fragment_);
  envelope.offset = static_cast<std::uint32_t>(envelope.bytes - row.unsent);
  row.unsent -= bytes;
  ++fragments_sent_;
  // Only the inbox is registered, so the peer can fetch only a whole message whose slot is free.
  const bool may_be_fetched = bytes == envelope.bytes && envelope.number == row.read_by_peer;
  send(transport, row.outgoing, outbox_.subspan(envelope.begin + envelope.offset, bytes),
       /*eager=*/!may_be_fetched);
}

bool Conduit::advance_acks(Transport& transport) {
  if (!succeeded(ack_.operation) || !(ack_is_due_ || ping_is_due_) || peer_left_) return false;
  ack_.envelope = {.kind = std::exchange(ping_is_due_, false) ? Envelope::kPing : Envelope::kAck};
  send(transport, ack_, {}, /*eager=*/true);
  return true;
}

bool Conduit::advance_flush() {
  // Read first, since every doorbell of the call was rung before it.
  if (read_flag(doorbells_.flush.requested) == 0) return false;
  if (fragments_acknowledged_ != fragments_sent_ && !peer_left_) return false;
  for (std::uint32_t number = 0; number < bank_offsets_.size() * kRowsPerBank; ++number) {
    if (rows_[number].unsent > 0 || read_flag(doorbells_.for_courier[number].filled) != 0) {
      return false;
    }
  }
  write_flag(doorbells_.flush.requested, 0);
  write_flag(doorbells_.flush.done, 1);
  return true;
}

bool Conduit::is_slot_free(std::uint32_t number) {
  Row& row = rows_[number];
  Signal& freed = doorbells_.for_courier[number].freed;
  if (row.read != row.delivered && read_flag(freed) != 0) {
    write_flag(freed, 0);
    ++row.read;
    ack_is_due_ |= row.holds_large || ahead(row.read, row.reported) >= kWindow / 2;
  }
  return row.read == row.delivered;
}

void Conduit::count_fragment() {
  ++fragments_received_;
  ack_is_due_ = true;
}

bool Conduit::advance_incoming(std::uint32_t number) {
  Row& row = rows_[number];
  Incoming& next = row.incoming[row.delivered % kWindow];
  if (!is_slot_free(number) || !next.begun || next.missing > 0 || !succeeded(next.operation)) {
    return false;
  }
  if (next.is_being_fetched) count_fragment();
  std::ranges::copy(next.kept, inbox_.begin() + next.begin);
  row.holds_large = next.bytes > kLargestKept;
  ++row.delivered;
  write_word(doorbells_.for_rank[number].tags, next.tag);
  write_flag(doorbells_.for_rank[number].filled, 1);
  next = {};
  return true;
}

void Conduit::receive(Transport& transport, const Envelope& envelope, const Body& body) {
  ++messages_heard_;
  take_credits(envelope);
  ack_is_due_ |= envelope.kind == Envelope::kPing;
  if (envelope.kind != Envelope::kData || !health_) return;
  // Nothing may be thrown through UCX.
  const auto take = [&] { return take_fragment(transport, envelope, body); };
  health_ = catching(std::cref(take));
}

// An envelope can be overtaken, so counts that go backwards are passed over.
void Conduit::take_credits(const Envelope& envelope) {
  if (has_reached(envelope.fragments_received, fragments_acknowledged_)) {
    fragments_acknowledged_ = envelope.fragments_received;
  }
  for (std::uint32_t number = 0; number < kRows; ++number) {
    Row& row = rows_[number];
    const std::uint8_t newly_read = ahead(envelope.read[number], row.read_by_peer);
    if (newly_read > ahead(row.sent, row.read_by_peer)) continue;
    row.large_is_unread &= ahead(row.sent_after_large, row.read_by_peer) > newly_read;
    row.read_by_peer = envelope.read[number];
  }
}

Status Conduit::take_fragment(Transport& transport, const Envelope& envelope, const Body& body) {
  if (envelope.row >= kRows) return overflow();
  Row& row = rows_[envelope.row];
  if (ahead(envelope.number, row.delivered) >= kWindow) return overflow();
  Incoming& incoming = row.incoming[envelope.number % kWindow];
  if (!incoming.begun) {
    if (std::size_t{envelope.begin} + envelope.bytes > inbox_.size()) return overflow();
    const bool goes_straight = is_slot_free(envelope.row) && envelope.number == row.delivered;
    incoming = {.begun = true,
                .goes_straight = goes_straight,
                .begin = envelope.begin,
                .bytes = envelope.bytes,
                .tag = envelope.tag,
                .missing = envelope.bytes,
                .kept = std::vector<std::byte>(goes_straight ? 0 : envelope.bytes)};
  }
  if (body.bytes > incoming.missing || envelope.offset > incoming.bytes - body.bytes ||
      incoming.is_being_fetched || (!body.is_here && !incoming.goes_straight)) {
    return overflow();
  }
  std::byte* const into =
      (incoming.goes_straight ? inbox_.data() + incoming.begin : incoming.kept.data()) +
      envelope.offset;
  incoming.missing -= body.bytes;
  incoming.is_being_fetched = !body.is_here;
  if (body.is_here) {
    std::copy_n(static_cast<const std::byte*>(body.handle), body.bytes, into);
    count_fragment();
  } else {
    transport.fetch(body, into, region_, incoming.operation);
  }
  return {};
}

bool Conduit::is_idle() const {
  return ack_.operation.done && std::ranges::all_of(rows_, [](const Row& row) {
           return row.outgoing.operation.done &&
                  std::ranges::all_of(row.incoming, &Operation::done, &Incoming::operation);
         });
}

}  // namespace gangway::net
