#include "route/direct/direct.h"

#include "base/settings.h"
#include "cause/catalogue.h"

namespace gangway {

Result<std::vector<std::unique_ptr<Method>>> direct_methods(const Pair& pair) {
  if (pair.gpu == nullptr) {
    if (lowercase(setting::kDevice.value()) == "cpu") {
      return fail(cause::kNoGpu, "the CPU was asked for");
    }
    GW_TRY(cuda::load_driver());
    return fail(cause::kNoGpu, "the job runs on the CPU");
  }
  GW_TRY(require_one_machine(pair));
  std::vector<std::unique_ptr<Method>> methods;
  if (pair.self.process == pair.other.process) {
    methods.push_back(make_same_process_method());
  } else {
    methods.push_back(make_descriptor_method());
    methods.push_back(make_legacy_ipc_method());
  }
  return methods;
}

Error mapping_refusal(const Identity& self, const Identity& other, Error error) {
  if (error.native == cuda::kErrorPeerAccessUnsupported) {
    return refusal(cause::kPeerAccessRefused, std::move(error));
  }
  const bool hidden = error.native == cuda::kErrorInvalidDevice && !same_gpu(self, other);
  return refusal(hidden ? cause::kPeerGpuHidden : cause::kGpuSharingFailed, std::move(error));
}

Error legacy_refusal(const Identity& self, const Identity& other, Error error) {
  if (error.native == cuda::kErrorInvalidValue && !same_gpu(self, other)) {
    return refusal(cause::kPeerGpuHidden, std::move(error));
  }
  if (self.pid == other.pid) {
    error.detail = text("both are PID {}; {}", self.pid, error.detail);
    return refusal(cause::kPidNumbersEqual, std::move(error));
  }
  return mapping_refusal(self, other, std::move(error));
}

}  // namespace gangway
