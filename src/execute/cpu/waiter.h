#pragma once

#include <span>
#include <vector>

#include "channel/courier.h"
#include "execute/cpu/patience.h"
#include "execute/cpu/signalling.h"

namespace gangway {

// How the CPU executor's thread waits.
struct Waiter {
  Board board;
  PeerCheck check_peer;
  mutable Spinner spinner;
  std::vector<Courier*> couriers{};  // Whose work it does in the meantime.

  void add(Courier* courier) {
    if (courier != nullptr && std::ranges::count(couriers, courier) == 0)
      couriers.push_back(courier);
  }

  // Whether the signal reached `wanted` within about `patience`.
  bool await(Signal& signal, std::uint32_t wanted, std::chrono::milliseconds patience) const;
  bool advance_couriers() const;
  // Sees off what has been sent, unless that takes long enough to be left to the couriers' threads.
  void settle() const;

  // `awaited` gives the rank that one of the waits still needs, or -1.
  template <class Waits, class Awaited>
  static Status check_ranks(const Waits& waits, CpuPatience& patience, Awaited awaited) {
    std::vector<int> ranks;
    for (const auto& wait : waits) {
      const int rank = awaited(wait);
      if (rank >= 0 && std::ranges::count(ranks, rank) == 0) ranks.push_back(rank);
    }
    return patience.lasts_for(std::move(ranks));
  }
};

}  // namespace gangway
