#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "base/error.h"
#include "cuda/context.h"

namespace gangway {

struct GpuIdentity {
  cuda::Uuid uuid{};
  int multiprocessors = 0;
  bool under_mps = false;
  bool is_mig = false;
  bool holds_imex_channel = false;
  std::string bus_id{};

  static auto fields(auto& self) {
    return std::tie(self.uuid, self.multiprocessors, self.under_mps, self.is_mig,
                    self.holds_imex_channel, self.bus_id);
  }
};

using ProcessToken = std::array<std::uint8_t, 16>;

// What a rank says about where it runs. It decides whom to try; only a probe proves anything.
struct Identity {
  std::string boot_id;  // Empty if unreadable.
  ProcessToken process{};
  int pid = 0;
  std::optional<GpuIdentity> gpu;

  static auto fields(auto& self) {
    return std::tie(self.boot_id, self.process, self.pid, self.gpu);
  }
};

// PIDs repeat across namespaces, so a process is named by a random token, renewed after fork.
ProcessToken process_token();
// Empty if unreadable.
std::string boot_id();

Result<Identity> identify(const std::optional<cuda::Context>& context);

bool same_gpu(const Identity& a, const Identity& b);
bool may_share_machine(const Identity& a, const Identity& b);

// Follows GANGWAY_DEVICE.
Result<bool> uses_gpu();

// The GPU that a new communicator will use, or none for the CPU.
// Without `device` it is the calling thread's current one.
Result<std::optional<cuda::Context>> choose_gpu(std::optional<int> device = std::nullopt);

}  // namespace gangway
