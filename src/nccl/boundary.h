#pragma once

#include <exception>
#include <new>

#include "base/error.h"
#include "nccl/abi.h"

namespace gangway::nccl {

// The edge of the C ABI, at which errors and exceptions become result codes. report() logs the
// error, keeps it for ncclGetLastError, and gives NCCL's code for it.
ResultCode report(const char* call, const Error& error) noexcept;
ResultCode report_exception(const char* call, const std::exception& exception) noexcept;

Code code_of(ResultCode result);
void remember(const char* call, const char* preamble, const char* reason) noexcept;

// The latest report of any thread, as in NCCL. Valid until this thread asks again.
const char* last_error() noexcept;

inline ResultCode conclude(const char* call, const Status& status) {
  return status ? kSuccess : report(call, status.error());
}
inline ResultCode conclude(const char* /*call*/, ResultCode result) { return result; }
inline ResultCode conclude(const char* call, const Result<ResultCode>& result) {
  return result ? *result : report(call, result.error());
}

// Every entry point runs inside this. The body gives a Status, or a code that has been reported.
template <class Body>
ResultCode guard(const char* call, Body body) {
  try {
    return conclude(call, body());
  } catch (const std::exception& exception) {
    return report_exception(call, exception);
  }
}

inline Status require(const void* pointer, const char* name) {
  if (pointer == nullptr) return fail(Code::kInvalidArgument, "{} is null", name);
  return {};
}

}  // namespace gangway::nccl
