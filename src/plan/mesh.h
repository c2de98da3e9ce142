#pragma once

#include "plan/planner.h"

namespace gangway {

// Plans of at most two hops, for two or more ranks that are all joined. Each element is reduced in
// a single step and in rank order, so the result does not depend on which plan is chosen.
void write_mesh_plan(Plan& plan, const Collective& collective, const Neighbourhood& neighbourhood,
                     Algorithm algorithm, int owners);

}  // namespace gangway
