#pragma once

#include <atomic>

#include "base/deadline.h"

namespace gangway {

// Tells whether this process has been kept from running: by SIGSTOP, a debugger, a frozen cgroup or
// a starved CPU. A test that ran out of time during such a pause proves nothing, and is repeated.
//
// One thread calls tick() several times within kShortestPause, and any thread may ask.
class PauseDetector {
 public:
  static constexpr std::chrono::milliseconds kShortestPause{250};

  void tick() {
    const Deadline now = Clock::now();
    if (now - last_tick_.load() >= kShortestPause) last_resumed_ = now;
    last_tick_ = now;
  }

  bool paused_since(Deadline start) const {
    // The ticking thread may not have run since the pause.
    return Clock::now() - last_tick_.load() >= kShortestPause || last_resumed_.load() >= start;
  }

 private:
  std::atomic<Deadline> last_tick_ = Clock::now();
  std::atomic<Deadline> last_resumed_{};
};

}  // namespace gangway
