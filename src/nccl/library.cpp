#include "comm/init/peer_info.h"
#include "nccl/stock/stock.h"

// The calls that need no communicator.

namespace gangway::nccl {
extern "C" {

ResultCode ncclGetVersion(int* version) {
  return guard(__func__, [&]() -> Status {
    GW_TRY(require(version, "version"));
    *version =
        chosen_mode() == Mode::kOff ? stock::load().value_or(kReportedVersion) : kReportedVersion;
    return {};
  });
}

const char* ncclGetErrorString(ResultCode result) {
  switch (result) {
    case kSuccess: return "no error";
    case kUnhandledCudaError: return "unhandled cuda error (ncclGetLastError has the cause)";
    case kSystemError: return "unhandled system error (ncclGetLastError has the cause)";
    case kInternalError: return "internal error: please report it to gangway's maintainers";
    case kInvalidArgument: return "invalid argument (ncclGetLastError says which)";
    case kInvalidUsage: return "invalid usage (ncclGetLastError has the cause)";
    case kRemoteError: return "remote process failed or exited (ncclGetLastError says which)";
    case kInProgress: return "operation in progress";
    case kTimeout: return "operation timed out";
  }
  return "unknown result code";
}

const char* ncclGetLastError(Comm /*comm*/) { return last_error(); }

// NCCL_DEBUG is read afresh for every line, so there is nothing to reset.
void ncclResetDebugInit() {}

[[gnu::alias("ncclResetDebugInit")]] void ncclResetDebugInitInternal();
}

GW_NCCL_LIBRARY_CALLS(GW_DEFINE_TWIN)

}  // namespace gangway::nccl
