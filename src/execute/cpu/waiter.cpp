#include "execute/cpu/waiter.h"

#include <thread>

#include "base/deadline.h"
#include "channel/doorbells.h"

namespace gangway {
namespace {

constexpr auto kPollingTime = std::chrono::milliseconds(2);
constexpr auto kNap = std::chrono::microseconds(100);

}  // namespace

bool Waiter::advance_proxies() const {
  bool moved = false;
  for (ProxyProgress* progress : proxies) moved |= progress->advance();
  return moved;
}

bool Waiter::await(Signal& signal, std::uint32_t wanted, std::chrono::milliseconds limit) {
  if (has_reached(read_flag(signal), wanted)) return true;
  if (proxies.empty()) {
    return spinner.sees(signal, wanted) || gangway::await(signal, wanted, limit);
  }
  const Deadline end = after(limit);
  for (Deadline drowsy = after(kPollingTime); !passed(end);) {
    const bool moved = advance_proxies();
    if (has_reached(read_flag(signal), wanted)) return true;
    if (moved) {
      drowsy = after(kPollingTime);
    } else if (passed(drowsy)) {
      std::this_thread::sleep_for(kNap);
    } else {
      std::this_thread::yield();
    }
  }
  return false;
}

}  // namespace gangway
