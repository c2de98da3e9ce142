#pragma once

#include "plan/collective.h"
#include "plan/plan.h"

namespace gangway {

enum class Goal : std::uint8_t {
  kFewestHops,   // Whole messages go straight to whoever needs them.
  kFewestBytes,  // No rank sends or receives more than it must.
};

// A ring has only plans with the fewest bytes.
Plan plan_for(const Collective& collective, const Neighbourhood& neighbourhood, Goal goal);

}  // namespace gangway
