#include "execute/schedule.h"

#include <algorithm>

#include "base/bytes.h"
#include "plan/cut.h"
#include "topology/neighbourhood.h"

namespace gangway {
namespace {

using Kind = Collective::Kind;

Form form_of(const Collective& collective, const Cluster& cluster) {
  // Inputs are scaled as they are added, which a rank that is alone on its node group never does.
  const bool scales = collective.op == Operator::kAverage && collective.type >= DataType::kFloat16;
  if (collective.kind != Kind::kAllReduce || (scales && cluster.smallest == 1)) return Form::kFlat;
  return fastest_form(cluster, collective.bytes());
}

Stage as_stage(Stage whole, Scope scope, Kind kind, int owners) {
  whole.scope = scope;
  whole.order = scope == Scope::kRail ? 1 : kind == Kind::kGatherFromOwners ? 2 : 0;
  whole.collective.kind = kind;
  whole.collective.root = owners;
  return whole;
}

// The part of what the node group has reduced that the owner at `place` takes across.
Stage slice_of(Stage crossing, int place, int slices) {
  const std::size_t bytes = crossing.collective.bytes();
  const std::size_t each = round_up(divide_up(bytes, slices), kChunkGranule);
  const std::size_t begin = std::min(bytes, each * place);
  crossing.collective.count = std::min(each, bytes - begin) / size_of(crossing.collective.type);
  crossing.input = crossing.output += begin;
  crossing.reduction.input_scale = 1;
  crossing.reduction.factor = {};
  return crossing;
}

}  // namespace

Stages Schedule::stages_of(const Collective& collective, const std::byte* input, std::byte* output,
                           Factor factor) const {
  Stage whole{
      Scope::kAll,           collective, input, output, Reduction::of(collective, ranks, factor),
      collective.signature()};
  Stages stages;
  const Form form = cluster ? form_of(collective, *cluster) : Form::kFlat;
  if (form == Form::kFlat) {
    const std::size_t bytes = collective.bytes() * (collective.counts_one_share() ? ranks : 1);
    if (separates_large && bytes > kLargestSmallMessage) whole.scope = Scope::kAllForLarge;
    stages.add(whole);
    return stages;
  }

  const bool on_tree = form == Form::kLeaders && cluster->node_groups > kMaxPorts;
  const Stage crossing =
      as_stage(whole, Scope::kRail, on_tree ? Kind::kAllReduceOnTree : Kind::kAllReduce, 0);
  if (node_group_ranks == 1) {
    stages.add(crossing);
    return stages;
  }

  const int slices = form == Form::kLeaders ? 1 : cluster->smallest;
  Stage inward = as_stage(whole, Scope::kNodeGroup, Kind::kReduceToOwners, slices);
  if (collective.op == Operator::kAverage) inward.reduction.op = Operator::kSum;
  stages.add(inward);
  if (const Stage slice = slice_of(crossing, place, slices);
      place < slices && slice.collective.count > 0) {
    stages.add(slice);
  }
  Stage outward = as_stage(whole, Scope::kNodeGroup, Kind::kGatherFromOwners, slices);
  outward.input = output;
  outward.reduction.factor = {};
  stages.add(outward);
  return stages;
}

}  // namespace gangway
