#include "route/net/connection.h"

#include <algorithm>

#include "base/random.h"
#include "base/thread.h"

namespace gangway::net {
namespace {

// Only one of a row's unread messages may be larger, since keeping it would cost a copy.
constexpr std::size_t kLargestKept = 128 * kKiB;

std::uint8_t ahead(std::uint8_t count, std::uint8_t of) {
  return static_cast<std::uint8_t>(count - of);
}

Failure overflow() { return fail(Code::kRemote, "a peer sent more than its inbox holds"); }

}  // namespace

NetConnection::NetConnection(NetDoorbells& doorbells, std::span<std::byte> boxes,
                             std::size_t largest_fragment)
    : doorbells_(doorbells),
      inbox_(boxes.first(boxes.size() / 2)),
      outbox_(boxes.last(boxes.size() / 2)),
      largest_fragment_(largest_fragment),
      secret_(random_bytes<sizeof(Secret)>()) {}

Status NetConnection::register_boxes(UcxModule& ucx) {
  const Outcome failure = ucx.register_memory({inbox_.data(), 2 * inbox_.size()}, region_);
  if (failure == nullptr) return {};
  return fail(cause::kUcxFailed, "registering {} KiB, which `ulimit -l` must allow: {}",
              2 * inbox_.size() / kKiB, failure);
}

void NetConnection::connect(std::unique_ptr<Endpoint> endpoint, const Secret& peers) {
  endpoint_ = std::move(endpoint);
  peers_secret_ = peers;
}

std::uint32_t NetConnection::bank_at(std::size_t offset) {
  if (std::ranges::count(bank_offsets_, offset) == 0) bank_offsets_.push_back(offset);
  return static_cast<std::uint32_t>(std::ranges::find(bank_offsets_, offset) -
                                    bank_offsets_.begin()) *
         kRowsPerBank;
}

bool NetConnection::advance(UcxModule& ucx) {
  bool moved = false;
  const auto rows = static_cast<std::uint32_t>(bank_offsets_.size()) * kRowsPerBank;
  // First, so that what is sent next carries the credits.
  for (std::uint32_t number = 0; number < rows; ++number) moved |= advance_incoming(number);
  if (endpoint_->handle != nullptr && breakage() == nullptr && health_) {
    for (std::uint32_t number = 0; number < rows; ++number) {
      moved |= advance_outgoing(ucx, number);
    }
    moved |= advance_acks(ucx);
  }
  return advance_flush() || moved;
}

bool NetConnection::succeeded(const Operation& operation) {
  if (endpoint_->failure == nullptr) endpoint_->failure = operation.failure;
  return operation.done && operation.failure == nullptr;
}

void NetConnection::send(UcxModule& ucx, Outgoing& outgoing, std::span<const std::byte> body,
                         bool eager) {
  outgoing.header.secret = peers_secret_;
  outgoing.header.fragments_received = fragments_received_;
  for (std::uint32_t number = 0; number < kRows; ++number) {
    outgoing.header.read[number] = rows_[number].reported = rows_[number].read;
  }
  ack_is_due_ = false;
  ucx.send(*endpoint_, std::as_bytes(std::span(&outgoing.header, 1)), body, region_, eager,
           outgoing.operation);
}

bool NetConnection::advance_outgoing(UcxModule& ucx, std::uint32_t number) {
  Row& row = rows_[number];
  bool moved = !row.sending && begin_message(number);
  if (moved) send_fragment(ucx, row);
  for (; row.sending && succeeded(row.outgoing.operation); moved = true) {
    if (row.unsent > 0) {
      send_fragment(ucx, row);
    } else {
      row.sending = false;
      write_flag(doorbells_.for_rank[number].freed, 1);
    }
  }
  return moved;
}

bool NetConnection::begin_message(std::uint32_t number) {
  Row& row = rows_[number];
  SignalRow& requests = doorbells_.for_proxy[number];
  const std::uint32_t word = read_flag(requests.filled);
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

  write_flag(requests.filled, 0);
  row.outgoing.header = {.begin = static_cast<std::uint32_t>(offset + extent->begin),
                         .bytes = static_cast<std::uint32_t>(bytes),
                         .tag = read_word(requests.tags),
                         .row = static_cast<std::uint16_t>(number),
                         .number = row.sent++};
  if (large) row.sent_after_large = row.sent;
  row.large_is_unread |= large;
  row.unsent = bytes;
  row.sending = true;
  return true;
}

void NetConnection::send_fragment(UcxModule& ucx, Row& row) {
  Header& header = row.outgoing.header;
  const std::size_t bytes = std::min(row.unsent, largest_fragment_);
  header.offset = static_cast<std::uint32_t>(header.bytes - row.unsent);
  row.unsent -= bytes;
  ++fragments_sent_;
  // Only the inbox is registered, so the peer can fetch only a whole message whose slot is free.
  const bool may_be_fetched = bytes == header.bytes && header.number == row.read_by_peer;
  send(ucx, row.outgoing, outbox_.subspan(header.begin + header.offset, bytes),
       /*eager=*/!may_be_fetched);
}

bool NetConnection::advance_acks(UcxModule& ucx) {
  if (!succeeded(ack_.operation) || !(ack_is_due_ || ping_is_due_) || peer_left_) return false;
  ack_.header = {.kind = std::exchange(ping_is_due_, false) ? Header::kPing : Header::kAck};
  send(ucx, ack_, {}, /*eager=*/true);
  return true;
}

bool NetConnection::advance_flush() {
  // Read first, since every doorbell of the call was raised before it.
  if (read_flag(doorbells_.flush.requested) == 0) return false;
  if (fragments_acknowledged_ != fragments_sent_ && !peer_left_) return false;
  for (std::uint32_t number = 0; number < bank_offsets_.size() * kRowsPerBank; ++number) {
    if (rows_[number].unsent > 0 || read_flag(doorbells_.for_proxy[number].filled) != 0) {
      return false;
    }
  }
  write_flag(doorbells_.flush.requested, 0);
  write_flag(doorbells_.flush.done, 1);
  return true;
}

bool NetConnection::is_slot_free(std::uint32_t number) {
  Row& row = rows_[number];
  Signal& freed = doorbells_.for_proxy[number].freed;
  if (row.read != row.delivered && read_flag(freed) != 0) {
    write_flag(freed, 0);
    ++row.read;
    ack_is_due_ |= row.holds_large || ahead(row.read, row.reported) >= kWindow / 2;
  }
  return row.read == row.delivered;
}

void NetConnection::count_fragment() {
  ++fragments_received_;
  ack_is_due_ = true;
}

bool NetConnection::advance_incoming(std::uint32_t number) {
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

void NetConnection::receive(UcxModule& ucx, const Header& header, const Body& body) {
  ++messages_heard_;
  take_credits(header);
  ack_is_due_ |= header.kind == Header::kPing;
  if (header.kind != Header::kData || !health_) return;
  // Nothing may be thrown through UCX.
  const auto take = [&] { return take_fragment(ucx, header, body); };
  health_ = catching(std::cref(take));
}

// An header can be overtaken, so counts that go backwards are passed over.
void NetConnection::take_credits(const Header& header) {
  if (has_reached(header.fragments_received, fragments_acknowledged_)) {
    fragments_acknowledged_ = header.fragments_received;
  }
  for (std::uint32_t number = 0; number < kRows; ++number) {
    Row& row = rows_[number];
    const std::uint8_t newly_read = ahead(header.read[number], row.read_by_peer);
    if (newly_read > ahead(row.sent, row.read_by_peer)) continue;
    row.large_is_unread &= ahead(row.sent_after_large, row.read_by_peer) > newly_read;
    row.read_by_peer = header.read[number];
  }
}

Status NetConnection::take_fragment(UcxModule& ucx, const Header& header, const Body& body) {
  if (header.row >= kRows) return overflow();
  Row& row = rows_[header.row];
  if (ahead(header.number, row.delivered) >= kWindow) return overflow();
  Incoming& incoming = row.incoming[header.number % kWindow];
  if (!incoming.begun) {
    if (std::size_t{header.begin} + header.bytes > inbox_.size()) return overflow();
    const bool goes_straight = is_slot_free(header.row) && header.number == row.delivered;
    incoming = {.begun = true,
                .goes_straight = goes_straight,
                .begin = header.begin,
                .bytes = header.bytes,
                .tag = header.tag,
                .missing = header.bytes,
                .kept = std::vector<std::byte>(goes_straight ? 0 : header.bytes)};
  }
  if (body.bytes > incoming.missing || header.offset > incoming.bytes - body.bytes ||
      incoming.is_being_fetched || (!body.is_here && !incoming.goes_straight)) {
    return overflow();
  }
  std::byte* const into =
      (incoming.goes_straight ? inbox_.data() + incoming.begin : incoming.kept.data()) +
      header.offset;
  incoming.missing -= body.bytes;
  incoming.is_being_fetched = !body.is_here;
  if (body.is_here) {
    std::copy_n(static_cast<const std::byte*>(body.handle), body.bytes, into);
    count_fragment();
  } else {
    ucx.fetch(body, into, region_, incoming.operation);
  }
  return {};
}

bool NetConnection::is_idle() const {
  return ack_.operation.done && std::ranges::all_of(rows_, [](const Row& row) {
           return row.outgoing.operation.done &&
                  std::ranges::all_of(row.incoming, &Operation::done, &Incoming::operation);
         });
}

}  // namespace gangway::net
