#pragma once

#include <poll.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/deadline.h"
#include "base/error.h"

namespace gangway {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), generation_(other.generation_) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    std::swap(generation_, other.generation_);
    return *this;
  }
  ~Descriptor();

  // Takes what a system call returned, or reports its errno.
  static Result<Descriptor> adopt(int returned, std::string_view action);
  // The same for one that is kept: a forked child does not hold it, and its number is above 2.
  // `open` must not block.
  static Result<Descriptor> adopt_privately(const std::function<int()>& open,
                                            std::string_view action);

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
  unsigned generation_ = 0;  // Of the one process that has it open, or 0 if children inherit it.
};

// Lets one thread end another's poll.
class WakeFd {
 public:
  static Result<WakeFd> create();

  void wake() const;
  void clear() const;
  pollfd watch() const { return {event_.get(), POLLIN, 0}; }

 private:
  explicit WakeFd(Descriptor event) : event_(std::move(event)) {}

  Descriptor event_;
};

// poll() that outlasts signals. False if the deadline or an Interruption came first.
bool poll_until(std::span<pollfd> watched, Deadline deadline);
bool poll_until(pollfd watched, Deadline deadline);

// Reads a small file such as those of /proc and /sys.
std::optional<std::string> read_small_file(const std::string& path);

}  // namespace gangway
