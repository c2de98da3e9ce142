#pragma once

#include "execute/work.h"

namespace gangway {

// Carries out a move on host memory of any alignment, with the widest vectors that the CPU has.
void move_on_cpu(const Move& move, const Slots& slots, const Reduction& reduction);

}  // namespace gangway
