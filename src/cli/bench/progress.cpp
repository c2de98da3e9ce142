#include "cli/bench/progress.h"

#include "cli/exit_status.h"

namespace gangway::cli {
namespace {

constexpr auto kLongestSilence = std::chrono::seconds(3);

}  // namespace

Progress::Progress(bool enabled) {
  if (enabled) thread_ = std::jthread([this](const std::stop_token& stop) { tick(stop); });
}

void Progress::now_doing(std::string activity) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
}

void Progress::output_shown() {
  const std::lock_guard lock(mutex_);
  last_shown_ = Clock::now();
}

void Progress::tick(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (passed(last_shown_ + kLongestSilence)) {
      complain(text("{} ({:.0f} s so far)", activity_, seconds_since(start_)));
      last_shown_ = Clock::now();
    }
    sleeper_.wait_until(lock, stop, last_shown_ + kLongestSilence, [] { return false; });
  }
}

}  // namespace gangway::cli
