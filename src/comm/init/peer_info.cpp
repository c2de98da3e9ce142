#include "comm/init/peer_info.h"

#include <sys/stat.h>

#include "base/conf_file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/settings.h"
#include "route/net/net.h"

namespace gangway {
namespace {

NcclView view_for_nccl(const Identity& identity) {
  struct stat shared_memory {};
  struct stat network {};
  ::stat("/dev/shm", &shared_memory);
  ::stat("/proc/self/ns/net", &network);
  const std::string host = setting::kHostId.value();
  return {host.empty() ? host_name() + identity.boot_id : host, shared_memory.st_dev,
          text("{} {}", identity.boot_id, network.st_ino)};
}

}  // namespace

Result<Mode> chosen_mode() {
  GW_ASSIGN(const auto chosen, setting::kMode.chosen());
  return chosen.front() == "on" ? Mode::kOn : chosen.front() == "off" ? Mode::kOff : Mode::kAuto;
}

Result<PeerInfo> PeerInfo::local(const std::optional<cuda::Context>& gpu) {
  PeerInfo info;
  GW_ASSIGN(info.identity, identify(gpu));
  GW_ASSIGN(const Mode mode, chosen_mode());
  info.name = random_bytes<sizeof(SocketName)>();
  info.nccl_view = view_for_nccl(info.identity);
  info.mode_number = static_cast<std::uint8_t>(mode);
  info.requires_routes = !setting::kRequire.value().empty();
  info.wants_report = !setting::kReport.value().empty();
  info.nccl_has_fast_network = gpu && !usable_rdma_nics().empty();
  info.has_one_queue = parse_unsigned(environment("CUDA_DEVICE_MAX_CONNECTIONS")) == 1U;
  info.conf_complaints = conf_files().complaints;
  return info;
}

// NCCL takes ranks of one host name and /dev/shm for neighbours, and tries no other way for them.
std::optional<NcclObstacle> nccl_obstacle(const PeerInfo& a, const PeerInfo& b, bool withheld) {
  if (a.nccl_view.host != b.nccl_view.host) return std::nullopt;
  if (same_gpu(a.identity, b.identity)) return NcclObstacle{cause::kDuplicateGpu.id, "share a GPU"};
  if (a.nccl_view.shared_memory != b.nccl_view.shared_memory) return std::nullopt;
  if (a.nccl_view.network != b.nccl_view.network) {
    return NcclObstacle{cause::kNetNamespacePrivate.id, "share /dev/shm but no network namespace"};
  }
  if (!withheld) return std::nullopt;
  return NcclObstacle{cause::kPeerGpuHidden.id, "share /dev/shm but cannot open each other's GPUs"};
}

}  // namespace gangway
