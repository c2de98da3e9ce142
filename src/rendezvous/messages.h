#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/sent_error.h"
#include "rendezvous/compress.h"
#include "rendezvous/job_id.h"

// Init is a few rounds, in each of which every rank sends the root a Request and gets a Reply.

namespace gangway {

struct Request {
  int ranks = 0;
  std::string sender{};  // Host name and PID, to tell two claimants of a rank apart.
  std::int64_t timeout_ms = 0;
  std::int64_t reminder_ms = 0;  // Until the root warns of the ranks that it waits for.
  bool last_round = false;
  std::string contribution{};
  std::optional<SentError> failure{};
  std::optional<std::vector<int>> wanted{};  // The ranks to hear from, if not all.
  bool holds_root = false;
  std::vector<JobId> job_ids{};  // Only in the first round.

  static auto fields(auto& self) {
    return std::tie(self.ranks, self.sender, self.timeout_ms, self.reminder_ms, self.last_round,
                    self.contribution, self.failure, self.wanted, self.holds_root, self.job_ids);
  }
};

struct Reply {
  Compressed contributions{};  // By rank, or as wanted.
  std::optional<SentError> failure{};

  static auto fields(auto& self) { return std::tie(self.contributions, self.failure); }
};

}  // namespace gangway
