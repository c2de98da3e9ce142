#include "route/route.h"

#include "cause/catalogue.h"
#include "route/direct/direct.h"
#include "route/host/host.h"

namespace gangway {

std::span<const Route> all_routes() {
  static constexpr std::array kRoutes{Route{"direct", Medium::kGpuMemory, direct_methods},
                                      Route{"host", Medium::kHostMemory, host_methods}};
  return kRoutes;
}

Error refusal(const Cause& cause, Error error) {
  if (error.code == Code::kExhausted || error.cause != nullptr) return error;
  error.code = cause.code;
  error.cause = &cause;
  return error;
}

Status require_one_machine(const Pair& pair) {
  if (pair.peer.connection.carries_descriptors() || may_share_machine(pair.self, pair.other)) {
    return {};
  }
  return fail(cause::kDifferentMachines, "boot id {}", pair.self.boot_id);
}

Status require_unix_socket(const Pair& pair) {
  if (pair.peer.connection.carries_descriptors()) return {};
  return fail(cause::kNoSharedSocket, "tried {}", pair.peer.passed_over);
}

}  // namespace gangway
