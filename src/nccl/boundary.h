#pragma once

#include <exception>
#include <new>

#include "base/error.h"
#include "nccl/abi.h"

namespace gangway::nccl {

// Logs the error, keeps it for ncclGetLastError, and gives NCCL's code for it.
ResultCode report(const char* call, const Error& error) noexcept;
ResultCode report_exception(const char* call, const std::exception& exception) noexcept;

// The latest report of any thread, as in NCCL. Valid until this thread asks again.
const char* last_error() noexcept;

// Every entry point runs inside this.
template <class Body>
ResultCode guard(const char* call, Body body) {
  try {
    const Status status = body();
    return status ? kSuccess : report(call, status.error());
  } catch (const std::exception& exception) {
    return report_exception(call, exception);
  }
}

inline Status require(const void* pointer, const char* name) {
  if (pointer == nullptr) return fail(Code::kInvalidArgument, "{} is null", name);
  return {};
}

}  // namespace gangway::nccl
