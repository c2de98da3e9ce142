#include "comm/lazy_connect.h"

#include "base/log.h"
#include "base/thread.h"
#include "comm/deferred_destroy.h"
#include "comm/init/connect.h"

namespace gangway {
namespace {

constexpr const char* kLinkedTag = "linked";

}  // namespace

// All at once, since each may first be waiting for something else.
Status connect_lazily(Assembly& assembly, std::span<const int> ranks) {
  ControlPlane& control = *assembly.control;
  HealthMonitor& monitor = *assembly.monitor;
  const auto guard = monitor.watch_wait({.ends_on_failure = true});
  const bool may_be_stuck = assembly.gpu && any_is_busy();
  std::mutex mutex;
  const auto join = [&](int rank) -> Status {
    std::optional<cuda::SetupScope> scope;
    if (assembly.gpu) scope.emplace(assembly.gpu->context().handle);
    const cuda::DeferFrees defer_frees(may_be_stuck);
    // Only the monitor ends these waits, as it does those of any other call.
    GW_ASSIGN(Peer peer, control.connect_privately(rank));
    GW_ASSIGN(Link link, make_link(assembly, peer, 0, kNever));
    GW_TRY(control.send_liveness(peer.connection, kNever));
    log(Level::kInfo, link.describe(assembly.rank(), rank));

    std::unique_lock lock(mutex);
    Neighbour& lazy_peer =
        assembly.lazy_peers.emplace_back(Neighbour{std::move(peer), std::move(link)});
    GW_TRY(assembly.fifos->add(rank, lazy_peer.link));
    lock.unlock();
    GW_TRY(monitor_link(lazy_peer, assembly, kNever));
    // Neither rank goes on, and perhaps ends, before the other has all that it needs. So a peer
    // that has gone by now is no error here.
    control.send_tagged(rank, kLinkedTag, "");
    control.receive_tagged(rank, kLinkedTag);
    return check_interruption();
  };

  std::vector<std::function<Status()>> jobs;
  for (const int rank : ranks) {
    // One failure ends the other threads' waits too.
    jobs.emplace_back([&, rank]() -> Status {
      monitor.add_peer(rank);
      write_word(assembly.host_status.awaited(rank), HostStatus::kBegun);
      const Status joined = join(rank);
      write_word(assembly.host_status.awaited(rank), HostStatus::kNone);
      return joined || !check_interruption() ? joined
                                             : monitor.fail_unless_told_why(joined.error());
    });
  }
  return run_together(jobs);
}

}  // namespace gangway
