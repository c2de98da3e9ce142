#include <cstring>

#include "simulator/stream.h"

// What UCX's own CUDA module links to beyond the calls that gangway makes. Most are other names for
// those. The rest are for features that the simulated GPU lacks.

namespace gangway::simulator {
namespace {

constexpr ResultCode kErrorNotSupported = 801;
constexpr int kNvmlNotSupported = 3;

thread_local std::array<ContextHandle, 16> pushed_over;
thread_local std::size_t push_depth = 0;

}  // namespace

extern "C" {

ResultCode cuGetErrorString(ResultCode result, const char** message) {
  *message = "an error of the simulated driver";
  cuGetErrorName(result, message);
  return kSuccess;
}

ResultCode cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal < std::ssize(machine().visible) ? kSuccess : kErrorInvalidDevice;
}
ResultCode cuDeviceGetUuid_v2(Uuid* uuid, int ordinal) { return cuDeviceGetUuid(uuid, ordinal); }
ResultCode cuDeviceTotalMem_v2(std::size_t* bytes, int /*ordinal*/) {
  return cuMemGetInfo(bytes, bytes);
}
ResultCode cuDevicePrimaryCtxRelease_v2(int ordinal) { return cuDevicePrimaryCtxRelease(ordinal); }

ResultCode cuCtxPushCurrent_v2(ContextHandle context) {
  cuCtxGetCurrent(&pushed_over.at(push_depth++));
  return cuCtxSetCurrent(context);
}
ResultCode cuCtxPopCurrent_v2(ContextHandle* context) {
  if (context != nullptr) cuCtxGetCurrent(context);
  return cuCtxSetCurrent(push_depth == 0 ? nullptr : pushed_over.at(--push_depth));
}
ResultCode cuCtxGetApiVersion(ContextHandle /*context*/, unsigned* version) {
  *version = kApiVersion;
  return kSuccess;
}
ResultCode cuCtxGetFlags(unsigned* flags) {
  *flags = 0;
  return kSuccess;
}

ResultCode cuMemAlloc_v2(Address* address, std::size_t bytes) { return cuMemAlloc(address, bytes); }
ResultCode cuMemFree_v2(Address address) { return cuMemFree(address); }
ResultCode cuMemHostRegister_v2(std::byte* address, std::size_t bytes, unsigned flags) {
  return cuMemHostRegister(address, bytes, flags);
}
ResultCode cuIpcOpenMemHandle_v2(Address* address, IpcHandle handle, unsigned flags) {
  return cuIpcOpenMemHandle(address, handle, flags);
}
ResultCode cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, StreamHandle stream) {
  return cuMemcpyAsync(to, from, bytes, stream);
}

ResultCode cuStreamCreate(StreamHandle* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}
ResultCode cuStreamDestroy_v2(StreamHandle stream) { return cuStreamDestroy(stream); }
ResultCode cuEventDestroy_v2(EventHandle event) { return cuEventDestroy(event); }
ResultCode cuEventRecord(EventHandle event, StreamHandle stream) {
  return cuEventRecordWithFlags(event, stream, 0);
}

#define GW_LACKING(name) \
  ResultCode name() { return kErrorNotSupported; }
GW_LACKING(cuMemAllocManaged)
GW_LACKING(cuMemGetAllocationGranularity)
GW_LACKING(cuMemPoolDestroy)
GW_LACKING(cuMemPoolExportPointer)
GW_LACKING(cuMemPoolExportToShareableHandle)
GW_LACKING(cuMemPoolImportFromShareableHandle)
GW_LACKING(cuMemPoolImportPointer)
GW_LACKING(cuMemPoolSetAccess)
GW_LACKING(cuMemRangeGetAttribute)
GW_LACKING(cuMemRetainAllocationHandle)
GW_LACKING(cuMemcpyBatchAsync_v2)
GW_LACKING(cuMemcpyHtoD_v2)
#undef GW_LACKING

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int /*result*/) { return "an error of the simulated NVML"; }
// A GPU that is in no fabric, for UCX 1.18, to which "not supported" is an error.
int nvmlDeviceGetGpuFabricInfo(void* /*device*/, void* info) {
  constexpr std::size_t kBytesUpToState = 25;
  std::memset(info, 0, kBytesUpToState);
  return 0;
}
int nvmlDeviceGetGpuFabricInfoV() { return kNvmlNotSupported; }
}

}  // namespace gangway::simulator
