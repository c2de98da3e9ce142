#include "base/settings.h"
#include "base/transport_list.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/program/transfer_users.h"

// What stands between programs on UCX or UCC and gangway. A wheel has its own UCX, which
// `gangway run --check` finds.

namespace gangway::diagnose::checks {

void transfers(const Environment& here, Checkup& out) {
  constexpr const char* kBetweenContainers =
      "It matters if NIXL, MPI or another UCX program moves GPU memory between containers.";
  const std::string libucp = here.library("libucp.so");
  if (libucp.empty() || here.library("libuct_cuda.so", "/ucx").empty()) {
    out.say("transfers", "no UCX with CUDA is on the library path");
  } else if (const auto release = program::known_ucx_release(libucp)) {
    out.say("transfers", text("UCX {} gets gangway's transport", *release));
  } else {
    out.say("transfers", "this release of UCX does not get gangway's transport");
    out.risk(cause::kUcxReleaseUnknown, libucp, release.error().detail, kBetweenContainers);
  }
  if (const std::string list = environment("UCX_TLS"); excludes_gangway(list)) {
    out.risk(cause::kUcxTransportExcluded, "UCX_TLS", text("UCX_TLS={:.200}", list),
             kBetweenContainers);
  }
  if (allows_ucc_cuda()) {
    const char* name = ucc_list_variable();
    out.risk(cause::kUccCudaTransport, name, text("{}={:.200}", name, environment(name)),
             kAcrossContainers);
  }
}

}  // namespace gangway::diagnose::checks
