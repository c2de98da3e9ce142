#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "base/deadline.h"

namespace gangway::cli {

// Says on standard error what is going on, whenever nothing has been shown for a few seconds.
class Progress {
 public:
  explicit Progress(bool enabled);

  void now_doing(std::string activity);
  void output_shown();

 private:
  void tick(const std::stop_token& stop);

  const Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  std::condition_variable_any sleeper_;
  std::string activity_;
  Clock::time_point last_shown_ = start_;
  std::jthread thread_;
};

}  // namespace gangway::cli
