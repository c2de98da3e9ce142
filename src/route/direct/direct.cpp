#include "route/direct/direct.h"

namespace gangway {

Result<Transports> direct_transports(const Pair& pair) {
  GW_TRY(require_gpus_that_can_share(pair));
  Transports transports;
  if (pair.self.process == pair.other.process) {
    transports.push_back(make_same_process_transport());
  } else {
    transports.push_back(make_descriptor_transport());
    transports.push_back(make_legacy_ipc_transport());
    // With a channel on one side only, somebody meant this to work, and is told why it does not.
    if (pair.self.gpu->holds_imex_channel || pair.other.gpu->holds_imex_channel) {
      transports.push_back(make_fabric_transport());
    }
  }
  return transports;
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
