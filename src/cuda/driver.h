#pragma once

#include "base/error.h"
#include "cuda/api.h"

namespace gangway::cuda {

// The one table through which all CUDA calls go.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define GW_DECLARE(name, ...) ResultCode (*name)(__VA_ARGS__) = nullptr;
  GW_CUDA_ENTRY_POINTS(GW_DECLARE)
#undef GW_DECLARE
};

// Opens libcuda and initialises it, once. The cause is `no-gpu` if there is simply none.
Status load_driver();

// Only after load_driver() has succeeded.
const Driver& driver();

Failure failure_of(const char* call, ResultCode result);

inline Status check(const char* call, ResultCode result) {
  if (result == kSuccess) return {};
  return failure_of(call, result);
}

}  // namespace gangway::cuda

#define GW_CUDA(call, ...) \
  ::gangway::cuda::check(#call, ::gangway::cuda::driver().call(__VA_ARGS__))
