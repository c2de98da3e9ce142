#pragma once

#include <algorithm>

#include "channel/doorbells.h"
#include "channel/packet.h"

// A FIFO carries one rank's sends to another. Each of its slots has a signal row of its own. A
// message's chunks take the slots in turn from where the last message ended, and each slot is
// worked without regard to the others.
//
// Between GPUs a slot also has room for packets, which a small message takes to save the fence. Its
// flags are worked all the same, so that a receiver that expects another size still meets the tag.

namespace gangway {

inline constexpr std::uint32_t kMostFifoSlots = 64;
inline constexpr std::uint32_t kMostFifoPacketBytes = 16 * kKiB;

// What one end remembers of a slot between launches.
struct alignas(4) Cursor {
  std::uint16_t next_start = 0;  // The slot at which the next message starts.
  std::uint16_t uses = 0;        // Wraps, at a multiple of the packets' cycle.
};

// The sending or the receiving end.
struct FifoEnd {
  SignalRow* own_rows = nullptr;
  SignalRow* peer_rows = nullptr;
  std::byte* slots = nullptr;  // And after them each one's packets.
  Cursor* cursors = nullptr;   // By slot. In the executor's memory, so that a graph replays.
  // Null unless the ranks take turns on a GPU.
  Signal* own_wake_flag = nullptr;
  Signal* peer_wake_flag = nullptr;
  std::uint32_t slot_bytes = 0;
  std::uint32_t box_offset = 0;    // Of the slots, as the broker or the proxy thread counts.
  std::uint16_t packet_bytes = 0;  // The largest message that goes in packets.
  std::uint16_t peer = 0;
  std::uint8_t slot_count = 0;
  bool sends = false;
  bool proxied = false;
  // Flags take 1 and 0 in turn, and "filled" has the tag as its note. Otherwise their reader lowers
  // them, as a relay and a futex need, which costs a GPU a fence.
  bool alternates = false;

  GW_PORTABLE bool takes_in_packets(std::uint64_t bytes) const {
    return alternates && bytes <= packet_bytes;
  }
};

// A send or a receive, cut in the same way at both ends. An empty one has a chunk all the same.
struct Message {
  std::byte* buffer;
  std::uint64_t bytes;
  std::uint32_t chunk_bytes;
  std::uint32_t tag;

  GW_PORTABLE std::uint64_t chunks() const {
    return bytes <= chunk_bytes ? 1 : divide_up(bytes, chunk_bytes);
  }
};

// The messages that pass one end in one launch, as a range of the launch's list.
struct FifoWork {
  FifoEnd end;
  std::uint32_t first = 0;
  std::uint32_t past_last = 0;
};

// How far a slot iterator has come, for a later launch of the same list.
struct ResumePoint {
  std::uint64_t chunk;
  std::uint32_t messages_left;
  Cursor cursor;
};

// One slot's share of a work item. Whoever runs it repeats, until done():
//
//   wait until own_flag() is_ready(), and as a receiver check own_tag()
//   copy between slot() and buffer()
//   lower own_flag() if it lowers(), as a sender write peer_tag(), then set peer_flag() to signal()
//   advance()
class SlotIterator {
 public:
  SlotIterator() = default;

  GW_PORTABLE SlotIterator(const FifoWork& work, const Message* messages, std::uint32_t slot)
      : end_(&work.end),
        message_(messages + work.first),
        past_last_(messages + work.past_last),
        slot_(slot),
        cursor_(work.end.cursors[slot]),
        chunk_(first_chunk()) {
    skip_finished();
  }

  GW_PORTABLE SlotIterator(const FifoWork& work, const Message* messages, std::uint32_t slot,
                           const ResumePoint& resume_point)
      : end_(&work.end),
        message_(messages + work.past_last - resume_point.messages_left),
        past_last_(messages + work.past_last),
        slot_(slot),
        cursor_(resume_point.cursor),
        chunk_(resume_point.chunk) {}

  GW_PORTABLE ResumePoint resume_point() const {
    return {chunk_, static_cast<std::uint32_t>(past_last_ - message_), cursor_};
  }

  GW_PORTABLE bool done() const { return message_ == past_last_; }
  GW_PORTABLE bool sends() const { return end_->sends; }
  GW_PORTABLE int peer() const { return end_->peer; }
  GW_PORTABLE std::uint32_t tag() const { return message_->tag; }

  GW_PORTABLE bool lowers() const { return !end_->alternates; }
  GW_PORTABLE bool is_ready(std::uint32_t flag) const { return flag != (lowers() ? 0 : odd()); }

  // A sender's flags start raised.
  GW_PORTABLE Signal& own_flag() const { return sends() ? own_row().freed : own_row().filled; }
  GW_PORTABLE Signal& peer_flag() const { return sends() ? peer_row().filled : peer_row().freed; }
  GW_PORTABLE std::uint32_t* own_tag() const { return tag_in(own_row()); }
  GW_PORTABLE std::uint32_t* peer_tag() const { return tag_in(peer_row()); }
  GW_PORTABLE Signal* peer_wake_flag() const { return end_->peer_wake_flag; }

  GW_PORTABLE std::byte* slot() const { return end_->slots + slot_offset(); }
  GW_PORTABLE std::byte* buffer() const { return message_->buffer + offset(); }
  GW_PORTABLE std::uint32_t bytes() const {
    return static_cast<std::uint32_t>(
        std::min<std::uint64_t>(message_->bytes - offset(), message_->chunk_bytes));
  }

  GW_PORTABLE bool in_packets() const { return end_->takes_in_packets(message_->bytes); }
  GW_PORTABLE std::uint32_t packet_flag() const { return gangway::packet_flag(cursor_.uses, 0); }
  GW_PORTABLE std::uint32_t packet_room() const { return end_->packet_bytes * kPacketExpansion; }
  GW_PORTABLE std::byte* packets() const {
    return end_->slots + std::size_t{end_->slot_count} * end_->slot_bytes +
           std::size_t{slot_} * packet_room();
  }
  // Whether to clear the packets after this chunk, however it came.
  GW_PORTABLE bool scrubs() const {
    return !sends() && !lowers() && scrubs_slot_after(cursor_.uses + 1U, 1);
  }

  GW_PORTABLE std::uint32_t signal() const {
    if (!lowers()) return sends() ? odd() ^ 1 : odd();
    const std::size_t begin = end_->box_offset + slot_offset();
    return sends() && end_->proxied ? Extent{begin, begin + bytes()}.pack() : 1;
  }

  GW_PORTABLE void advance() {
    chunk_ += end_->slot_count;
    ++cursor_.uses;
    skip_finished();
  }

 private:
  GW_PORTABLE std::uint32_t odd() const { return cursor_.uses % 2U; }
  GW_PORTABLE std::uint32_t* tag_in(SignalRow& row) const {
    return lowers() ? row.tags : &row.filled.note;
  }
  GW_PORTABLE SignalRow& own_row() const { return end_->own_rows[slot_]; }
  GW_PORTABLE SignalRow& peer_row() const { return end_->peer_rows[slot_]; }
  GW_PORTABLE std::size_t slot_offset() const { return std::size_t{slot_} * end_->slot_bytes; }
  GW_PORTABLE std::uint64_t offset() const { return chunk_ * message_->chunk_bytes; }

  GW_PORTABLE std::uint32_t first_chunk() const {
    const std::uint32_t start = cursor_.next_start;
    return slot_ >= start ? slot_ - start : slot_ + end_->slot_count - start;
  }

  GW_PORTABLE void skip_finished() {
    for (; !done() && chunk_ >= message_->chunks(); ++message_) {
      cursor_.next_start =
          static_cast<std::uint16_t>((cursor_.next_start + message_->chunks()) % end_->slot_count);
      chunk_ = first_chunk();
    }
    if (done()) end_->cursors[slot_] = cursor_;
  }

  const FifoEnd* end_ = nullptr;
  const Message* message_ = nullptr;
  const Message* past_last_ = nullptr;
  std::uint32_t slot_ = 0;
  Cursor cursor_;
  std::uint64_t chunk_ = 0;
};

}  // namespace gangway
