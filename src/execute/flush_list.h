#pragma once

#include <algorithm>

#include "execute/executor.h"

namespace gangway {

// Collects the links that one task has to flush. It keeps its memory from task to task.
class FlushList {
 public:
  void add_scope(Scope scope, const Channels& channels) {
    for (int port = 0; port < kMaxPorts; ++port) {
      FlushSignals* signals = channels.views[port].signals.flush;
      if (signals != nullptr) of_scopes_[scope].push_back({signals, channels.ports.rank[port]});
    }
  }

  void note_use_of(Scope scope) { used_[scope] = true; }

  // Each link once. Valid until the next call.
  std::span<const Flush> take(const SendRecvBatch& batch) {
    list_.assign(batch.flushes.begin(), batch.flushes.end());
    for (std::size_t scope = 0; scope < kScopes; ++scope) {
      if (!std::exchange(used_.at(scope), false)) continue;
      list_.insert(list_.end(), of_scopes_.at(scope).begin(), of_scopes_.at(scope).end());
    }
    std::ranges::sort(list_);
    return {list_.begin(), std::unique(list_.begin(), list_.end())};
  }

 private:
  ByScope<std::vector<Flush>> of_scopes_;
  ByScope<bool> used_{};
  std::vector<Flush> list_;
};

}  // namespace gangway
