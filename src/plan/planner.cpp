#include "plan/planner.h"

#include "plan/mesh.h"
#include "plan/ring.h"
#include "plan/tree.h"

namespace gangway {

Plan plan_for(const Collective& collective, const Neighbourhood& neighbourhood, Goal goal,
              int ring) {
  Plan plan;
  plan.own_port = static_cast<std::uint8_t>(neighbourhood.own_port());
  plan.input_has_parts = collective.kind != Collective::Kind::kAllGather;
  plan.output_has_parts = collective.kind != Collective::Kind::kReduceScatter;
  if (neighbourhood.ranks() == 1) {
    plan.begin_phase();
    plan.add({.sources = port_bit(0), .destinations = port_bit(0)});
  } else if (collective.kind == Collective::Kind::kAllReduceOnTree) {
    write_tree_plan(plan, neighbourhood);
  } else if (neighbourhood.rings() == 0) {
    write_mesh_plan(plan, collective, neighbourhood, goal);
  } else {
    write_ring_plan(plan, collective, neighbourhood, ring);
  }
  return plan;
}

}  // namespace gangway
