#pragma once

#include <string_view>

#include "simulator/stream.h"

namespace gangway::simulator {

// Does on the CPU what a kernel does, through the same interpreter and arithmetic. It keeps the
// kernel's arguments, slots and waits, but has no threads, packets or fences.
struct Twin {
  std::string_view name;
  // Copies the argument, as a launch does.
  Queue::Operation (*bind)(int gpu, const void* argument);
};

// Null if there is no such kernel.
const Twin* find_twin(std::string_view name);

}  // namespace gangway::simulator
