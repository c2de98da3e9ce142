#pragma once

#include <array>
#include <cstddef>

#include "cuda/api.h"

// NCCL's C ABI, in two tables. A test holds both against the toolkit's nccl.h.

struct ncclComm;  // Never defined: a handle is a number.

namespace gangway::nccl {

inline constexpr int kReportedVersion = 22809;

enum ResultCode : int {
  kSuccess,
  kUnhandledCudaError,
  kSystemError,
  kInternalError,
  kInvalidArgument,
  kInvalidUsage,
  kRemoteError,
  kInProgress,
  kTimeout,
};

using Comm = ncclComm*;
using Stream = cuda::StreamHandle;
using Id = std::array<char, 128>;

// How every release's ncclConfig_t begins.
struct ConfigHeader {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};
inline constexpr unsigned kConfigMagic = 0xcafebeef;

struct Team {
  int ranks;
  int rank;
  int stride;
};

}  // namespace gangway::nccl

// X(result, name, parameters...), by the file that defines them.
// clang-format off
#define GW_NCCL_LIBRARY_CALLS(X)                                                                   \
  X(ResultCode, ncclGetVersion, int*)                                                              \
  X(const char*, ncclGetErrorString, ResultCode)                                                   \
  X(const char*, ncclGetLastError, Comm)                                                           \
  X(void, ncclResetDebugInit, void)

#define GW_NCCL_COMMUNICATOR_CALLS(X)                                                              \
  X(ResultCode, ncclGetUniqueId, Id*)                                                              \
  X(ResultCode, ncclCommInitRank, Comm*, int, Id, int)                                             \
  X(ResultCode, ncclCommInitRankConfig, Comm*, int, Id, int, const ConfigHeader*)                  \
  X(ResultCode, ncclCommInitAll, Comm*, int, const int*)                                           \
  X(ResultCode, ncclCommFinalize, Comm)                                                            \
  X(ResultCode, ncclCommDestroy, Comm)                                                             \
  X(ResultCode, ncclCommAbort, Comm)                                                               \
  X(ResultCode, ncclCommGetAsyncError, Comm, ResultCode*)                                          \
  X(ResultCode, ncclCommCount, Comm, int*)                                                         \
  X(ResultCode, ncclCommCuDevice, Comm, int*)                                                      \
  X(ResultCode, ncclCommUserRank, Comm, int*)

#define GW_NCCL_COLLECTIVE_CALLS(X)                                                                \
  X(ResultCode, ncclAllReduce, const void*, void*, std::size_t, int, int, Comm, Stream)            \
  X(ResultCode, ncclAllGather, const void*, void*, std::size_t, int, Comm, Stream)                 \
  X(ResultCode, ncclReduceScatter, const void*, void*, std::size_t, int, int, Comm, Stream)        \
  X(ResultCode, ncclBroadcast, const void*, void*, std::size_t, int, int, Comm, Stream)            \
  X(ResultCode, ncclBcast, void*, std::size_t, int, int, Comm, Stream)                             \
  X(ResultCode, ncclReduce, const void*, void*, std::size_t, int, int, int, Comm, Stream)          \
  X(ResultCode, ncclGroupStart, void)                                                              \
  X(ResultCode, ncclGroupEnd, void)

#define GW_NCCL_MEMORY_CALLS(X)                                                                    \
  X(ResultCode, ncclMemAlloc, void**, std::size_t)                                                 \
  X(ResultCode, ncclMemFree, void*)                                                                \
  X(ResultCode, ncclCommRegister, Comm, void*, std::size_t, void**)                                \
  X(ResultCode, ncclCommDeregister, Comm, void*)                                                   \
  X(ResultCode, ncclCommWindowRegister, Comm, void*, std::size_t, void**, int)                     \
  X(ResultCode, ncclCommWindowDeregister, Comm, void*)

#define GW_NCCL_CALLS(X)                                                                           \
  GW_NCCL_LIBRARY_CALLS(X) GW_NCCL_COMMUNICATOR_CALLS(X) GW_NCCL_COLLECTIVE_CALLS(X)               \
  GW_NCCL_MEMORY_CALLS(X)
// clang-format on
