#pragma once

#include <algorithm>
#include <vector>

#include "channel/view.h"
#include "execute/cpu/cpu_wait.h"
#include "execute/cpu/signalling.h"

namespace gangway {

// How often a long wait checks that the awaited rank is still there.
inline constexpr std::chrono::milliseconds kTimeBetweenChecks(20);

// How the CPU executor's thread waits.
struct Waiter {
  CpuWait long_wait;
  Spinner spinner;
  std::vector<ProxyProgress*> proxies{};  // Whose work it does in the meantime.

  void add(ProxyProgress* progress) {
    if (progress != nullptr && std::ranges::count(proxies, progress) == 0)
      proxies.push_back(progress);
  }

  // Whether the signal reached `wanted` within about `limit`.
  bool await(Signal& signal, std::uint32_t wanted, std::chrono::milliseconds limit);
  bool advance_proxies() const;
};

}  // namespace gangway
