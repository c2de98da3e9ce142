#pragma once

#include <cstdint>
#include <string_view>

#include "base/deadline.h"

namespace gangway::broker {

// The broker's log, on standard error. An entry is one line, whatever a client put into it.
class Log {
 public:
  explicit Log(bool quiet) : quiet_(quiet) {}

  void note(std::string_view entry) const;
  // For what anybody can cause at will: past a few each second, these are only counted.
  void note_sparingly(std::string_view entry);

 private:
  bool quiet_;
  Deadline second_ends_;
  int in_this_second_ = 0;
  std::uint64_t left_out_ = 0;
};

}  // namespace gangway::broker
