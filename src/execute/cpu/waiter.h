#pragma once

#include <algorithm>
#include <vector>

#include "channel/courier.h"
#include "execute/cpu/cpu_wait.h"
#include "execute/cpu/signalling.h"

namespace gangway {

// Of whether an awaited rank is still there.
inline constexpr std::chrono::milliseconds kTimeBetweenChecks(20);

// How the CPU executor's thread waits.
struct Waiter {
  CpuWait long_wait;
  Spinner spinner;
  std::vector<Courier*> couriers{};  // Whose work it does in the meantime.

  void add(Courier* courier) {
    if (courier != nullptr && std::ranges::count(couriers, courier) == 0)
      couriers.push_back(courier);
  }

  // Whether the signal reached `wanted` within about `limit`.
  bool await(Signal& signal, std::uint32_t wanted, std::chrono::milliseconds limit);
  bool advance_couriers() const;
};

}  // namespace gangway
