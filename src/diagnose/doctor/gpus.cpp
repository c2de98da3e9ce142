#include <system_error>

#include "base/settings.h"
#include "cuda/device.h"
#include "cuda/kernel_image.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/pattern.h"
#include "diagnose/table.h"
#include "topology/survey.h"

namespace gangway::diagnose::checks {
namespace {

constexpr const char* kDriverFile = "/proc/driver/nvidia/version";

struct LocalGpu {
  std::string model;
  bool is_visible = false;
  bool is_openable = false;

  const char* state() const { return is_visible ? "open" : is_openable ? "masked" : "withheld"; }
};

std::string version_of_library(const std::string& path) {
  return capture(path, R"(\.so\.(\d+\.[\d.]+)$)");
}

std::string driver_information(const Environment& here, const std::string& bus_id) {
  return here.read(text("/proc/driver/nvidia/gpus/{}/information", bus_id));
}

std::map<std::string, LocalGpu> gpus_apart_from_cuda(const Environment& here) {
  std::map<std::string, LocalGpu> found;
  for (const std::string& bus_id : here.gpus()) {
    const std::string information = driver_information(here, bus_id);
    const std::string minor = capture(information, R"(Device Minor: (\d+))");
    found[bus_id] = {.model = capture(information, R"(Model: ([^\n]+))"),
                     .is_openable = !minor.empty() && here.open_error("/dev/nvidia" + minor) == 0};
  }
  for (const GpuNode& listed : survey("", here.sysfs).gpus) {
    if (!listed.place.bus_id.empty()) found[listed.place.bus_id].is_openable = true;
  }
  return found;
}

void explain_no_cuda(const Error& error, bool machine_has_gpus, const Environment& here,
                     Checkup& out) {
  const int denial = here.open_error("/dev/nvidiactl");
  const std::string wanted = lowercase(setting::kDevice.value());
  if (denial == EPERM || denial == EACCES) {
    out.fault(cause::kGpuAccessRevoked, "/dev/nvidiactl", std::generic_category().message(denial),
              denial == EPERM ? "" : "Or it never had any: see which group owns the node.");
  } else if (error.native == cuda::kErrorSystemNotReady) {
    out.fault(cause::kFabricManager, "", error.detail);
  } else if (error.native == cuda::kErrorDriverMismatch ||
             error.native == cuda::kErrorNoForwardCompatibility) {
    out.fault(cause::kDriverLibraryMismatch, "", error.detail);
  } else if (error.cause != &cause::kNoGpu) {
    out.fault(error.cause != nullptr ? *error.cause : cause::kCheckFailed, "", error.detail);
  } else if (wanted == "cuda" || (machine_has_gpus && wanted != "cpu")) {
    out.fault(cause::kNoGpu, "", error.detail);
  }
}

void check_cuda_version(Checkup& out) {
  int version = 0;
  cuda::driver().cuDriverGetVersion(&version);
  const std::string has_cuda =
      text("the driver supports {}.{}", version / 1000, version % 1000 / 10);
  const int needed = kKernelsCudaMajor;
  const std::string state = needed == 0 ? has_cuda + ", and this gangway has no GPU kernels"
                                        : text("{}, and gangway needs {}", has_cuda, needed);
  out.say("CUDA", state);
  if (version / 1000 < needed) out.fault(cause::kDriverTooOld, "CUDA", state);
}

}  // namespace

void versions(const Environment& here, Checkup& out) {
  const std::string banner = here.read(kDriverFile);
  const std::string module = capture(banner, R"(\s(\d{3}\.[\d.]+)\s)");
  out.say("driver", module.empty() ? "no NVIDIA module is in sight"
                                   : module + (has(banner, "Open Kernel") ? ", open modules" : ""));
  std::vector<std::string> found{"gangway " GANGWAY_VERSION};
  for (const std::string name :
       {"libcuda.so.1", "libnvidia-ml.so.1", "libnccl.so.2", "libucp.so.0"}) {
    const std::string path = here.library(name);
    if (path.empty()) continue;
    found.push_back(path.substr(path.rfind('/') + 1));
    const std::string version = version_of_library(path);
    // A compatibility package is newer than the module on purpose.
    if (name.ends_with(".1") && !module.empty() && !version.empty() && version != module &&
        !has(path, "/compat/")) {
      out.fault(cause::kDriverLibraryMismatch, path, text("the kernel's module is {}", module));
    }
  }
  out.say("libraries", join(found, ", "));
}

void gpus(const Environment& here, Checkup& out) {
  std::map<std::string, LocalGpu> all = gpus_apart_from_cuda(here);
  const Result<int> count = cuda::device_count();
  std::string instance;
  bool under_mps = false;
  for (int ordinal = 0; ordinal < count.value_or(0); ++ordinal) {
    const cuda::Device device{ordinal};
    LocalGpu& gpu = all[normal_bus_id(device.bus_id().value_or(""))];
    gpu = {device.name().value_or(""), true, true};
    if (has(gpu.model, " MIG ")) instance = gpu.model;
    if (device.is_exclusive()) gpu.model += ", in exclusive mode";
    under_mps |= device.under_mps();
  }
  if (count) check_cuda_version(out);
  if (!count) explain_no_cuda(count.error(), !all.empty(), here, out);
  if (all.empty()) return out.say("GPUs", count ? "none" : "none: " + count.error().detail);

  for (const auto& [bus_id, gpu] : all) {
    out.say("GPUs", text("{} {:8} {}", bus_id, gpu.state(), gpu.model));
    if (count && !gpu.is_openable)
      out.risk(cause::kPeerGpuHidden, bus_id, "withheld", kAcrossContainers);
    if (gpu.is_visible && all.size() > 1 && has(gpu.model, "GeForce")) {
      out.risk(cause::kConsumerGpuNoP2p, bus_id, gpu.model);
    }
    if (gpu.is_visible && !here.exists("/sys/bus/pci/devices/" + bus_id)) {
      out.risk(cause::kSysfsMissing, "/sys/bus/pci/devices", text("it has no {}", bus_id));
    }
  }
  out.say("MIG", instance.empty() ? "not in use" : instance);
  if (!instance.empty()) out.risk(cause::kMigUnsupported, "CUDA", instance);
  const std::string pipes = environment("CUDA_MPS_PIPE_DIRECTORY");
  const bool has_daemon = here.exists((pipes.empty() ? "/tmp/nvidia-mps" : pipes) + "/control");
  out.say("MPS", under_mps    ? "in use"
                 : has_daemon ? "not in use, though a daemon's control socket is there"
                              : "not in use, so processes on one GPU take turns");
}

void imex(const Environment& here, Checkup& out) {
  const std::string directory = "/dev/nvidia-caps-imex-channels";
  std::vector<std::string> channels = here.list(directory);
  std::erase_if(channels, [&](const std::string& name) {
    return here.open_error(text("{}/{}", directory, name)) != 0;
  });
  out.say("IMEX", channels.empty()      ? "no channel"
                  : channels.size() > 4 ? counted(channels.size(), "channel")
                                        : join(channels, ", "));
  const auto in_rack = [&](const std::string& bus_id) {
    return has(driver_information(here, bus_id), "G[BH][23]00");
  };
  if (channels.empty() && std::ranges::any_of(here.gpus(), in_rack)) {
    out.risk(cause::kImexChannelMissing, directory, "no channel can be opened",
             "It matters if NVLink joins this machine to others.");
  }
}

}  // namespace gangway::diagnose::checks
