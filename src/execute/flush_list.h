#pragma once

#include <algorithm>

#include "execute/executor.h"

namespace gangway {

// Collects the links that one task has to flush. It keeps its memory from task to task.
class FlushList {
 public:
  void add_team(Team team, const Channels& channels) {
    for (int port = 0; port < kMaxPorts; ++port) {
      FlushSignals* signals = channels.flags[port].flush;
      if (signals != nullptr) of_teams_[team].push_back({signals, channels.ports.rank[port]});
    }
  }

  void note_use_of(Team team) { used_[team] = true; }

  // Each link once. Valid until the next call.
  std::span<const Flush> take(const Exchange& exchange) {
    list_.assign(exchange.flushes.begin(), exchange.flushes.end());
    for (std::size_t team = 0; team < kTeams; ++team) {
      if (!std::exchange(used_.at(team), false)) continue;
      list_.insert(list_.end(), of_teams_.at(team).begin(), of_teams_.at(team).end());
    }
    std::ranges::sort(list_);
    return {list_.begin(), std::unique(list_.begin(), list_.end())};
  }

 private:
  ByTeam<std::vector<Flush>> of_teams_;
  ByTeam<bool> used_{};
  std::vector<Flush> list_;
};

}  // namespace gangway
