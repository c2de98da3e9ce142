#pragma once

#include <atomic>

#include "base/descriptor.h"

namespace gangway::transfer {

// Wakes a thread that sleeps in poll(), and costs no system call while that thread is awake. The
// sleeper arms it, looks for work once more, and only then sleeps.
class Wakeup : Immovable {
 public:
  explicit Wakeup(WakeFd fd) : fd_(std::move(fd)) {}

  pollfd watch() const { return fd_.watch(); }

  void arm() {
    if (has_written_ && has_written_.exchange(false)) fd_.clear();
    armed_ = true;
  }
  void disarm() { armed_ = false; }
  bool is_armed() const { return armed_; }

  void notify() {
    if (!armed_ || !armed_.exchange(false)) return;
    fd_.wake();
    has_written_ = true;
  }

 private:
  const WakeFd fd_;
  std::atomic<bool> armed_ = false;
  std::atomic<bool> has_written_ = false;
};

}  // namespace gangway::transfer
