#pragma once

#include "comm/init/peer_info.h"
#include "diagnose/doctor/checkup.h"
#include "diagnose/doctor/environment.h"

namespace gangway::diagnose {

// What one rank tells the others of itself.
struct RankReport {
  PeerInfo info;
  std::string host;
  std::string container;  // Ranks with the same are in one.
  Machine view;
  Checkup checkup;
  bool is_reachable = false;  // At an address that NCCL would give to another namespace.

  // NCCL's settings.
  bool avoids_p2p = false;
  bool avoids_shm = false;
  bool may_share_gpu = false;
  std::string p2p_level;

  // In MB/s each way. 0 where it is unknown.
  std::uint64_t memory_speed = 0;
  std::uint64_t nvlink_speed = 0;  // Of one link.
  std::uint64_t pcie_speed = 0;
  std::uint64_t network_speed = 0;

  static auto fields(auto& self) {
    return std::tie(self.info, self.host, self.container, self.view, self.checkup,
                    self.is_reachable, self.avoids_p2p, self.avoids_shm, self.may_share_gpu,
                    self.p2p_level, self.memory_speed, self.nvlink_speed, self.pcie_speed,
                    self.network_speed);
  }

  static Result<RankReport> local(const std::optional<cuda::Context>& gpu, const Environment& here);
};

}  // namespace gangway::diagnose
