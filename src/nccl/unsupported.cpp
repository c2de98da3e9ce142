#include "cause/catalogue.h"
#include "nccl/boundary.h"

// The rest of NCCL up to 2.30. A program that merely links these must load; one that calls them
// gets an error that says so. They read no argument, so one definition fits any parameter list.

namespace gangway::nccl {
namespace {

ResultCode refuse(const char* call) {
  return guard(call, [&]() -> Status { return fail(cause::kUnsupportedCall, "{}", call); });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names being declared.
#define GW_REFUSE(name)                                  \
  extern "C" ResultCode name() { return refuse(#name); } \
  GW_DEFINE_TWIN(ResultCode, name, void)

// For calls that have no result code.
#define GW_REFUSE_WITH(result, name, value) \
  extern "C" result name() {                \
    refuse(#name);                          \
    return value;                           \
  }                                         \
  GW_DEFINE_TWIN(result, name, void)
// NOLINTEND(bugprone-macro-parentheses)

// Point to point, and the collectives made of it.
GW_REFUSE(ncclSend)
GW_REFUSE(ncclRecv)
GW_REFUSE(ncclAlltoAll)
GW_REFUSE(ncclGather)
GW_REFUSE(ncclScatter)

GW_REFUSE(ncclRedOpCreatePreMulSum)
GW_REFUSE(ncclRedOpDestroy)
GW_REFUSE(ncclGroupSimulateEnd)

// Other ways to make or change a communicator.
GW_REFUSE(ncclCommInitRankScalable)
GW_REFUSE(ncclCommSplit)
GW_REFUSE(ncclCommShrink)
GW_REFUSE(ncclCommRevoke)
GW_REFUSE(ncclCommGetUniqueId)
GW_REFUSE(ncclCommGrow)
GW_REFUSE(ncclCommSuspend)
GW_REFUSE(ncclCommResume)
GW_REFUSE(ncclCommMemStats)

// One-sided calls.
GW_REFUSE(ncclPutSignal)
GW_REFUSE(ncclSignal)
GW_REFUSE(ncclWaitSignal)
GW_REFUSE(ncclWinGetUserPtr)

// The host side of the device API.
GW_REFUSE(ncclCommQueryProperties)
GW_REFUSE(ncclDevCommCreate)
GW_REFUSE(ncclDevCommDestroy)
GW_REFUSE(ncclGetLsaDevicePointer)
GW_REFUSE(ncclGetLsaMultimemDevicePointer)
GW_REFUSE(ncclGetMultimemDevicePointer)
GW_REFUSE(ncclGetPeerDevicePointer)
GW_REFUSE(ncclGinBarrierCreateRequirement)
GW_REFUSE(ncclGinInboxA2ACreateRequirement)
GW_REFUSE(ncclGinOutboxCreateRequirement)
GW_REFUSE(ncclLLA2ACreateRequirement)
GW_REFUSE(ncclLsaBarrierCreateRequirement)
GW_REFUSE_WITH(int, ncclLLA2ACalcSlots, 0)
GW_REFUSE_WITH(int, ncclTeamRankToLsa, -1)
GW_REFUSE_WITH(int, ncclTeamRankToWorld, -1)
GW_REFUSE_WITH(Team, ncclTeamLsa, Team{})
GW_REFUSE_WITH(Team, ncclTeamRail, Team{})
GW_REFUSE_WITH(Team, ncclTeamWorld, Team{})

// NCCL's own parameters.
GW_REFUSE(ncclParamBind)
GW_REFUSE(ncclParamGet)
GW_REFUSE(ncclParamGetAllParameterKeys)
GW_REFUSE(ncclParamGetI8)
GW_REFUSE(ncclParamGetI16)
GW_REFUSE(ncclParamGetI32)
GW_REFUSE(ncclParamGetI64)
GW_REFUSE(ncclParamGetParameter)
GW_REFUSE(ncclParamGetStr)
GW_REFUSE(ncclParamGetU8)
GW_REFUSE(ncclParamGetU16)
GW_REFUSE(ncclParamGetU32)
GW_REFUSE(ncclParamGetU64)
GW_REFUSE_WITH(void, ncclParamDumpAll, void())

}  // namespace gangway::nccl
