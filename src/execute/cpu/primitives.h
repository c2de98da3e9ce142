#pragma once

#include "execute/cpu/waiter.h"
#include "execute/executor.h"

namespace gangway {

// The interpreter's primitives on the CPU, for one scope's channels. Slots in shared memory are
// counted, and those behind a proxy thread have doorbells.
class CpuPrimitives {
 public:
  CpuPrimitives(const Channels& channels, Waiter& waiter);

  Status run(const StageCall& stage, std::uint32_t tag);

  bool acquire(Traffic traffic);
  void move(const Move& move);
  bool release(Traffic traffic);

 private:
  struct Wait {
    Signal* signal;
    std::uint32_t wanted;
    int rank;
  };

  bool has_doorbells_at(int port) const { return channels_.views[port].traits.proxied; }
  // The rows of the slot that comes next.
  SignalRow& own_row(int port, bool sends) const;
  SignalRow& peer_row(int port, bool sends) const;
  std::uint32_t& tag_in(SignalRow& row, int port, bool sends) const;
  std::uint32_t sequence(int port, bool sends) const { return (sends ? sent_ : received_)[port]; }
  Status wait_for(Traffic traffic);

  const Channels channels_;
  const Layout layout_;
  Waiter& waiter_;
  bool has_doorbells_ = false;
  std::array<std::uint32_t, kMaxPorts> received_{};
  std::array<std::uint32_t, kMaxPorts> sent_{};
  std::array<Extent, kMaxPorts> written_{};  // Within the slot.
  std::uint32_t tag_ = 0;
  Slots slots_{};
  Reduction reduction_;
  Status status_;
};

}  // namespace gangway
