#include "topology/identity.h"

#include <unistd.h>

#include <mutex>

#include "base/descriptor.h"
#include "base/random.h"
#include "base/settings.h"
#include "cuda/virtual_memory.h"
#include "topology/sysfs.h"

namespace gangway {
namespace {

Result<GpuIdentity> identify_gpu(cuda::Device device) {
  GpuIdentity gpu;
  GW_ASSIGN(gpu.uuid, device.uuid());
  GW_ASSIGN(gpu.multiprocessors, device.attribute(cuda::kAttributeMultiprocessors));
  gpu.under_mps = device.under_mps();
  // An instance is named after its card and its profile, as in "NVIDIA A100 MIG 1g.5gb".
  gpu.is_mig = device.name().value_or("").find(" MIG ") != std::string::npos;
  gpu.holds_imex_channel = cuda::holds_imex_channel(device);
  gpu.bus_id = normal_bus_id(device.bus_id().value_or(""));
  return gpu;
}

}  // namespace

ProcessToken process_token() {
  static std::mutex mutex;
  static ProcessToken token;
  static pid_t owner = 0;
  const std::lock_guard lock(mutex);
  if (std::exchange(owner, ::getpid()) != ::getpid()) fill_random(token);
  return token;
}

std::string boot_id() {
  return std::string(trim(read_small_file("/proc/sys/kernel/random/boot_id").value_or("")));
}

Result<Identity> identify(const std::optional<cuda::Context>& context) {
  Identity identity;
  identity.boot_id = boot_id();
  identity.process = process_token();
  identity.pid = ::getpid();
  if (context) {
    GW_ASSIGN(identity.gpu, identify_gpu(context->device));
  }
  return identity;
}

bool same_gpu(const Identity& a, const Identity& b) {
  return a.gpu && b.gpu && a.gpu->uuid == b.gpu->uuid;
}

bool may_share_machine(const Identity& a, const Identity& b) {
  return a.boot_id.empty() || b.boot_id.empty() || a.boot_id == b.boot_id;
}

Result<bool> uses_gpu() {
  GW_ASSIGN(const auto wanted, setting::kDevice.chosen());
  if (wanted.front() == "cpu") return false;
  const Status loaded = cuda::load_driver();
  if (loaded) return true;
  // A broken driver is an error, and never a silent move to the CPU.
  if (loaded.error().cause == &cause::kNoGpu && wanted.front() == "auto") return false;
  return fail(loaded.error());
}

Result<std::optional<cuda::Context>> choose_gpu(std::optional<int> device) {
  GW_ASSIGN(const bool on_gpu, uses_gpu());
  if (!on_gpu) return std::nullopt;
  GW_ASSIGN(const int count, cuda::device_count());
  if (device && (*device < 0 || *device >= count)) {
    return fail(Code::kInvalidArgument, "there is no device {}: this process sees {}", *device,
                count);
  }
  GW_ASSIGN(auto context, device ? cuda::Context::primary({*device}) : cuda::Context::current());
  return context;
}

}  // namespace gangway
