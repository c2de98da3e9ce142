#pragma once

#include "base/error.h"
#include "ucx/abi.h"

namespace gangway::ucx {

inline ucs_status_t ucs_status_of(const Error& error) {
  if (error.cause == &cause::kAccessDenied || error.cause == &cause::kWrongKey)
    return UCS_ERR_INVALID_ADDR;
  if (error.cause == &cause::kCallTimedOut || error.cause == &cause::kPeerSilent)
    return UCS_ERR_ENDPOINT_TIMEOUT;
  if (error.code == Code::kExhausted) return UCS_ERR_NO_MEMORY;
  return error.code == Code::kRemote ? UCS_ERR_CONNECTION_RESET : UCS_ERR_IO_ERROR;
}

// Nothing may be thrown into UCX, which is C.
template <class Body>
ucs_status_t guarded(const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception&) {
    return UCS_ERR_NO_MEMORY;
  }
}

}  // namespace gangway::ucx
