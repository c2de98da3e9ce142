#pragma once

#include <cstdint>

#include "base/portable.h"

// Data travels with a tag that stands for the call it belongs to, and a receiver takes only data
// with the tag of its own call. A collective's tag covers all calls before it too, so that data
// which nobody took cannot pass for that of a later call of the same shape.

namespace gangway {

// A rank is in up to so many sets of ranks, each with calls of its own.
inline constexpr std::uint32_t kHistories = 3;

// One to one in each argument: calls that differ in one value never get the same tag.
GW_PORTABLE constexpr std::uint32_t next_tag(std::uint32_t before, std::uint32_t value) {
  std::uint32_t mixed = (before + 0x6777'0001U) * 0x9e37'79b1U ^ value;
  mixed = (mixed ^ mixed >> 15) * 0x2c1b'3c6dU;
  return mixed ^ mixed >> 13;
}

}  // namespace gangway
