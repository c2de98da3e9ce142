#pragma once

#include <algorithm>
#include <chrono>
#include <climits>

namespace gangway {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline constexpr Deadline kNever = Deadline::max();

// A timeout that never comes, and that can still be added to a time.
inline constexpr std::chrono::milliseconds kForever = std::chrono::years(100);

inline Deadline after(Clock::duration delay) { return Clock::now() + delay; }
inline bool passed(Deadline deadline) { return Clock::now() >= deadline; }

inline int milliseconds_until(Deadline deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<long long>(left.count(), 0, INT_MAX));
}

inline double in_seconds(Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

inline double seconds_since(Clock::time_point start) { return in_seconds(Clock::now() - start); }

}  // namespace gangway
