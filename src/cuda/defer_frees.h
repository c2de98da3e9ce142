#pragma once

#include <functional>

#include "base/immovable.h"

// Giving memory back to the driver waits for every stream of the context, and holds up other
// threads' calls meanwhile. A stream that waits for a dead rank ends only when the program aborts,
// which it does only once our call has returned.

namespace gangway::cuda {

// While one that is `wanted` lasts, what this thread gives back is kept for flush_deferred().
class DeferFrees : Immovable {
 public:
  explicit DeferFrees(bool wanted);
  ~DeferFrees();

  static bool is_in_force();

 private:
  bool outer_;
};

// Both need the context current, and keep the order of the releases.
void release(const std::function<void()>& free_call) noexcept;
void flush_deferred();

}  // namespace gangway::cuda
