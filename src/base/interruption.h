#pragma once

#include <atomic>
#include <mutex>

#include "base/descriptor.h"

namespace gangway {

// Lets one thread end all waits of others. Within a Scope of one that has been raised, poll_until()
// returns as at its deadline, and whoever opened the scope reports status() instead of that.
class Interruption {
 public:
  class Scope : Immovable {
   public:
    explicit Scope(Interruption* interruption);
    ~Scope();

   private:
    Interruption* outer_;
  };

  explicit Interruption(WakeFd wake_fd) : wake_fd_(std::move(wake_fd)) {}

  // Null outside any scope.
  static Interruption* current();

  // The first reason stays.
  void raise(const Error& reason);
  Status status() const;
  pollfd watch() const { return wake_fd_.watch(); }

 private:
  const WakeFd wake_fd_;
  std::once_flag once_;
  std::atomic<bool> raised_ = false;
  Error reason_;
};

// The reason, if this thread's waits have been ended.
Status check_interruption();

}  // namespace gangway
