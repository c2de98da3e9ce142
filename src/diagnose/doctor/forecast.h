#pragma once

#include "diagnose/doctor/rank_report.h"
#include "topology/path.h"

namespace gangway::diagnose {

// What stock NCCL 2.30 would do for two ranks. Those on the CPU count as having a GPU each.
struct Forecast {
  std::string transport;     // P2P, SHM, "P2P or SHM", NET/IB, NET/Socket or "fails".
  std::string_view cause{};  // A diagnosis's id, if it could do better.
  std::string_view why{};    // Follows "ranks A and B".
};

Path path_between(const RankReport& a, const RankReport& b);
Forecast forecast_nccl(const RankReport& a, const RankReport& b);

// The bus bandwidth of an all-reduce that fills the best link between them, in GB/s. 0 if unknown.
double expected_bandwidth(const RankReport& a, const RankReport& b);

}  // namespace gangway::diagnose
