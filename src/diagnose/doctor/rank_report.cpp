#include "diagnose/doctor/rank_report.h"

#include "base/log.h"
#include "diagnose/pattern.h"
#include "diagnose/topo/hardware.h"
#include "socket/interfaces.h"
#include "topology/survey.h"

namespace gangway::diagnose {
namespace {

constexpr int kBlackwell = 10;

// That of the fastest card.
std::uint64_t fastest_network(const Sysfs& sysfs) {
  int megabits = 0;
  for (const Nic& nic : sysfs.nics()) {
    const std::string rate = sysfs.read(text("class/infiniband/{}/ports/1/rate", nic.name));
    megabits = std::max({megabits, 1000 * number_in(capture(rate, R"(^(\d{1,5})\b)")),
                         number_in(sysfs.read(text("class/net/{}/speed", nic.name)))});
  }
  return megabits / 8;
}

}  // namespace

Result<RankReport> RankReport::local(const std::optional<cuda::Context>& gpu,
                                     const Environment& here) {
  RankReport own;
  GW_ASSIGN(own.info, PeerInfo::local(gpu));
  own.host = host_name();
  own.container = own.info.identity.boot_id + Environment("").link_target("/proc/self/ns/mnt");
  own.is_reachable = std::ranges::any_of(
      own_hosts(), [](const std::string& name) { return !has(name, R"(^(127\.|::1$))"); });
  own.avoids_p2p = nccl_variable("NCCL_P2P_DISABLE") == "1";
  own.avoids_shm = nccl_variable("NCCL_SHM_DISABLE") == "1";
  own.may_share_gpu = nccl_variable("NCCL_MULTI_RANK_GPU_ENABLE") == "1";
  own.p2p_level = nccl_variable("NCCL_P2P_LEVEL");
  own.network_speed = fastest_network(here.sysfs);
  if (!gpu) return own;

  const std::string& bus_id = own.info.identity.gpu->bus_id;
  const auto attribute = [&](int which) -> std::uint64_t {
    return gpu->device.attribute(which).value_or(0);
  };
  own.view = survey(bus_id, here.sysfs);
  // Two transfers to a cycle.
  own.memory_speed = 2 * attribute(cuda::kAttributeMemoryKilohertz) *
                     attribute(cuda::kAttributeMemoryBusBits) / 8000;
  own.nvlink_speed = attribute(cuda::kAttributeCapabilityMajor) >= kBlackwell ? 50'000 : 25'000;
  // An idle link drops its speed, and keeps its width.
  own.pcie_speed = static_cast<std::uint64_t>(
      1000 * diagnose::pcie_speed(here.sysfs.attribute(bus_id, "max_link_speed"),
                                  here.sysfs.attribute(bus_id, "current_link_width")));
  return own;
}

}  // namespace gangway::diagnose
