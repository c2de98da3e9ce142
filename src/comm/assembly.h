#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "comm/health/monitor.h"
#include "execute/choice.h"
#include "execute/gpu/kernels.h"
#include "execute/sendrecv/fifos.h"
#include "route/negotiation.h"
#include "topology/node_groups.h"

namespace gangway {

struct Neighbour {
  Peer peer;  // Its connection goes to the control plane once the link is made.
  Link link;
  std::string path{};        // What the hardware has between the two GPUs. Empty on the CPU.
  Link hierarchical_link{};  // If the two share an node group or are counterparts.
};

// Who the ranks are, and on what terms this one joins them.
struct RankTable {
  Key key{};
  std::vector<Identity> identities;  // By rank, as is the next.
  std::vector<Endpoint> endpoints;
  std::vector<std::string> required_routes;
  std::chrono::milliseconds probe_time{};
  std::chrono::milliseconds silence{};
};

// All that init builds. It stays where it is, since the executor points into it.
struct Assembly {
  Assembly(int rank, int ranks) : neighbourhood(Neighbourhood::plain(rank, ranks)) {}
  Assembly(const Assembly&) = delete;
  Assembly& operator=(const Assembly&) = delete;

  ~Assembly() {
    disconnect();
    std::optional<cuda::SetupScope> scope;
    if (gpu) scope.emplace(gpu->context().handle);
    executor.reset();
    fifos.reset();
    neighbours.clear();
    lazy_peers.clear();
    pinned_status.reset();
    gpu.reset();
    if (scope) cuda::flush_deferred();
  }

  // Tells the peers that this rank has gone.
  void disconnect() {
    monitor.reset();
    control.reset();
  }

  int rank() const { return neighbourhood.rank(); }
  int ranks() const { return neighbourhood.ranks(); }

  RankTable rank_table;
  std::optional<NodeGroups> node_groups;  // If all-reduces may run in stages.
  Neighbourhood neighbourhood;            // Whom this rank's collectives are joined to.
  std::vector<Ring> rings;  // Those that large messages take. None if they use the mesh.
  bool has_relay = false;   // Between any two ranks.
  ExecutorChoice choice;
  std::optional<Gpu> gpu;
  Kernels kernels;
  std::vector<Neighbour> neighbours;  // In rank order.
  std::list<Neighbour> lazy_peers;    // Joined for a first send or receive.
  cuda::PinnedMemory pinned_status;
  std::vector<std::uint32_t> plain_status;
  HostStatus host_status;  // In one of those two.
  std::optional<Fifos> fifos;
  std::unique_ptr<Executor> executor;
  std::shared_ptr<EventLoop> loop;
  std::unique_ptr<ControlPlane> control;
  std::unique_ptr<HealthMonitor> monitor;
};

}  // namespace gangway
