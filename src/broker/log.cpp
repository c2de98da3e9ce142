#include "broker/log.h"

#include <cstdio>
#include <utility>

#include "base/text.h"

namespace gangway::broker {

void Log::note(std::string_view entry) const {
  if (quiet_) return;
  std::fputs(text("gangway broker: {}\n", printable_line(entry)).c_str(), stderr);
}

void Log::note_sparingly(std::string_view entry) {
  constexpr int kMostPerSecond = 10;
  if (passed(second_ends_)) {
    second_ends_ = after(std::chrono::seconds(1));
    in_this_second_ = 0;
    if (left_out_ > 0) {
      note(text("{} more refusals and introductions were not logged", std::exchange(left_out_, 0)));
    }
  }
  if (++in_this_second_ <= kMostPerSecond) {
    note(entry);
  } else {
    ++left_out_;
  }
}

}  // namespace gangway::broker
