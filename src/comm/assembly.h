#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "execute/choice.h"
#include "route/negotiation.h"

namespace gangway {

struct Neighbour {
  Peer peer;
  Link link;
  std::string path{};  // What the hardware has between the two GPUs. Empty on the CPU.
};

// All that init builds. It stays where it is, since the executor points into it.
struct Assembly {
  Assembly(int rank, int ranks) : neighbourhood(Neighbourhood::plain(rank, ranks)) {}
  Assembly(const Assembly&) = delete;
  Assembly& operator=(const Assembly&) = delete;

  ~Assembly() {
    std::optional<cuda::SetupScope> scope;
    if (gpu) scope.emplace(gpu->context().handle);
    executor.reset();
    neighbours.clear();
    gpu.reset();
  }

  Neighbourhood neighbourhood;  // Whom this rank is joined to.
  std::vector<Ring> rings;      // Those that large messages take. None if they use the mesh.
  bool has_relay = false;       // Between any two ranks.
  ExecutorChoice choice;
  std::optional<Gpu> gpu;
  std::vector<Neighbour> neighbours;  // In rank order.
  std::unique_ptr<Executor> executor;
};

}  // namespace gangway
