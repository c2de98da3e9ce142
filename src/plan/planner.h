#pragma once

#include "plan/collective.h"
#include "plan/plan.h"

namespace gangway {

enum class Goal : std::uint8_t {
  kFewestHops,   // Whole messages go straight to whoever needs them.
  kFewestBytes,  // No rank sends or receives more than it must.
};

// For a collective that has a plan. A ring has only plans with the fewest bytes, which may point
// into `neighbourhood`. The plans of different rings have the same parts, sections and phases, so
// that one cut serves them all.
Plan plan_for(const Collective& collective, const Neighbourhood& neighbourhood, Goal goal,
              int ring = 0);

}  // namespace gangway
