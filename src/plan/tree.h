#pragma once

#include "plan/plan.h"

namespace gangway {

// An all-reduce up the tree and down again. Leaves send their inputs as they are and others send
// sums, so it cannot scale the inputs of an average.
inline void write_tree_plan(Plan& plan, const Neighbourhood& neighbourhood) {
  PortSet family = port_bit(neighbourhood.own_port());
  for (int child = neighbourhood.first_child(); child < neighbourhood.past_last_child(); ++child) {
    family |= port_bit(neighbourhood.port_of(child));
  }
  plan.begin_phase();
  if (neighbourhood.parent() < 0) {
    return plan.add({.sources = family, .destinations = family, .completes = true});
  }
  const PortSet parent = port_bit(neighbourhood.port_of(neighbourhood.parent()));
  plan.add({.sources = family, .destinations = parent});
  plan.begin_phase();
  plan.add({.sources = parent, .destinations = family});
}

}  // namespace gangway
