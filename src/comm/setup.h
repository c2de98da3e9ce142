#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "execute/choice.h"
#include "rendezvous/unique_id.h"
#include "route/negotiation.h"

namespace gangway {

struct InitRequest {
  UniqueId id;
  int rank = 0;
  int ranks = 1;
  // Chosen on the calling thread. An error is reported to the other ranks like any later one.
  Result<std::optional<cuda::Context>> gpu;
};

struct Neighbour {
  Peer peer;
  Link link;
};

// All that init builds. It stays where it is, since the executor points into it.
struct Assembly {
  Assembly(int rank, int ranks) : neighbourhood(rank, ranks) {}
  Assembly(const Assembly&) = delete;
  Assembly& operator=(const Assembly&) = delete;
  ~Assembly();

  Neighbourhood neighbourhood;
  ExecutorChoice choice;
  std::optional<Gpu> gpu;
  std::vector<Neighbour> neighbours;  // In rank order.
  std::unique_ptr<Executor> executor;
};

// Returns on every rank with a working assembly, or on every rank with an error.
Result<std::unique_ptr<Assembly>> assemble(const InitRequest& request);

}  // namespace gangway
