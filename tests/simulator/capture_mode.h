#pragma once

#include <cstdint>

#include "simulator/entry_points.h"

// While any stream is being captured, a thread that has not relaxed its mode must not allocate,
// free or wait. Every capture is taken to be in the global mode, which is the strictest.

namespace gangway::simulator {

class OpenCapture {
 public:
  OpenCapture();
  OpenCapture(const OpenCapture&) = delete;
  OpenCapture& operator=(const OpenCapture&) = delete;
  ~OpenCapture();

  bool is_invalidated() const;

 private:
  std::uint64_t breaches_before_;
};

// For the start of such a call. If it is prohibited, every open capture is invalidated.
[[nodiscard]] bool breaks_a_capture();

}  // namespace gangway::simulator
