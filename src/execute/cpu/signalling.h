#pragma once

#include <chrono>

#include "channel/layout.h"

// Signals between CPUs. `note` says that the reader sleeps on a futex and must be woken.

namespace gangway {

void post(Signal& signal, std::uint32_t value);

// Spinning is the fastest way to wait, unless another rank needs this very core. The scheduler can
// put two on one although others are idle, so spins that come to nothing make further ones rarer.
class Spinner {
 public:
  explicit Spinner(int ranks_on_machine);

  // Whether the signal reached `wanted` during a spin. False at once if none is due.
  bool sees(Signal& signal, std::uint32_t wanted);

 private:
  bool crowded_;
  int interval_ = 0;  // The waits to leave out after the next spin that fails.
  int left_out_ = 0;
};

// Whether the signal reached `wanted` within about `timeout`. Yields, and then sleeps.
bool await(Signal& signal, std::uint32_t wanted, std::chrono::milliseconds timeout);

}  // namespace gangway
