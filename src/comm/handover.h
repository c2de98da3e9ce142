#pragma once

#include "comm/card.h"
#include "comm/edges.h"
#include "topology/topology.h"

// Whether a communicator goes to the program's own NCCL. All ranks decide on the same facts.

namespace gangway {

struct Decision {
  enum Choice : std::uint8_t {
    kKeep,
    kHandOver,  // If every rank has an NCCL.
    kMustHandOver,
  };

  Choice choice = kKeep;
  std::string reason;
};

// These follow one another as init learns more, until one gives a decision.
Result<std::optional<Decision>> decide_by_settings(std::span<const Card> cards);
// `views` is by rank, or empty if all use one GPU.
std::optional<Decision> decide_by_machines(std::span<const Card> cards,
                                           std::span<const Machine> views);
Decision decide_by_routes(std::span<const Card> cards, std::span<const Machine> views,
                          const Topology& topology, std::span<const Edge> edges);

}  // namespace gangway
