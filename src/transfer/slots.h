#pragma once

#include "channel/view.h"

namespace gangway::transfer {

// The slots of one channel, in both directions. The sender gathers into a slot of its outbox, and
// the receiver scatters from the same slot of its inbox. Their CPUs tell each other when, so no
// kernel waits. Where a broker copies the slots, the CPUs ring its doorbells too.
class Slots {
 public:
  static constexpr std::uint8_t kCount = 4;

  explicit Slots(const ChannelView& view)
      : view_(view), slot_bytes_(round_down(view.slot_room() / kCount, 4 * kKiB)) {}

  std::size_t slot_bytes() const { return slot_bytes_; }

  // Where the next piece goes in a slot. It is aligned like the owner's address, and so mostly like
  // the initiator's, which lets both copy 16 bytes at a time.
  static std::size_t place_after(std::size_t used, std::uint64_t owner_address) {
    return round_up(used, 16) + owner_address % 16;
  }

  std::byte* outgoing(std::uint8_t slot) const { return view_.outbox + offset_of(slot); }
  const std::byte* incoming(std::uint8_t slot) const { return view_.inbox + offset_of(slot); }

  // The sender calls this once it has gathered, and then tells the receiver.
  void send(std::uint8_t slot, std::size_t bytes) const {
    if (!view_.traits.proxied) return;
    const std::size_t begin = view_.proxy_offset + offset_of(slot);
    write_flag(view_.signals.peers_on_cpu[slot].filled, Extent{begin, begin + bytes}.pack());
  }

  // Of a slot that the sender has told of.
  bool has_arrived(std::uint8_t slot) const {
    return !view_.traits.proxied || read_flag(view_.signals.own_on_cpu[slot].filled) != 0;
  }

  // The receiver calls this once it has scattered.
  void release(std::uint8_t slot) const {
    if (!view_.traits.proxied) return;
    write_flag(view_.signals.own_on_cpu[slot].filled, 0);
    write_flag(view_.signals.peers_on_cpu[slot].freed, 1);
  }

 private:
  std::size_t offset_of(std::uint8_t slot) const { return view_.first_slot + slot * slot_bytes_; }

  ChannelView view_;
  std::size_t slot_bytes_;
};

}  // namespace gangway::transfer
