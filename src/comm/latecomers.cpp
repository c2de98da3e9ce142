#include "comm/latecomers.h"

#include "base/log.h"
#include "base/thread.h"
#include "comm/disposal.h"
#include "comm/post.h"
#include "comm/wiring.h"

namespace gangway {

// All at once, since each may first be waiting for something else.
Status join_latecomers(Assembly& assembly, std::span<const int> ranks) {
  const Watch::Vigil vigil = assembly.watch->keep_vigil({});
  const bool may_be_stuck = assembly.gpu && any_is_busy();
  std::mutex mutex;
  const auto join = [&](int rank) -> Status {
    std::optional<cuda::SetupScope> scope;
    if (assembly.gpu) scope.emplace(assembly.gpu->context().handle);
    const cuda::Postponement postponement(may_be_stuck);
    GW_ASSIGN(Peer peer, connect_privately(assembly, rank));
    GW_ASSIGN(Link link, make_link(assembly, peer, 0));
    GW_TRY(assembly.watch->send_pulse(peer.connection, after(assembly.roster.patience)));
    log(Level::kInfo, link.describe(assembly.rank(), rank));

    std::unique_lock lock(mutex);
    Neighbour& latecomer =
        assembly.latecomers.emplace_back(Neighbour{std::move(peer), std::move(link)});
    GW_TRY(assembly.pipes->add(rank, latecomer.link));
    lock.unlock();
    return keep_watch_on(latecomer, assembly);
  };

  std::vector<std::function<Status()>> jobs;
  for (const int rank : ranks) {
    // One failure ends the other threads' waits too.
    jobs.emplace_back([&, rank]() -> Status {
      write_word(assembly.board.awaited(rank), Board::kBegun);
      const Status joined = join(rank);
      write_word(assembly.board.awaited(rank), Board::kNone);
      return joined || !check_interruption() ? joined
                                             : assembly.watch->fail_unless_told_why(joined.error());
    });
  }
  return run_together(jobs);
}

}  // namespace gangway
