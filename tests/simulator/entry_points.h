#pragma once

#include "cuda/api.h"

// The simulated libcuda.so.1 defines all that gangway calls.

namespace gangway::simulator {

using namespace cuda;

inline constexpr ResultCode kErrorOperatingSystem = 304;
inline constexpr ResultCode kErrorNotFound = 500;
inline constexpr ResultCode kErrorIllegalAddress = 700;
inline constexpr ResultCode kErrorCaptureUnsupported = 900;
inline constexpr ResultCode kErrorCaptureInvalidated = 901;
inline constexpr ResultCode kErrorCaptureIsolation = 905;

extern "C" {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define GW_DECLARE(name, ...) ResultCode name(__VA_ARGS__);
GW_CUDA_ENTRY_POINTS(GW_DECLARE)
#undef GW_DECLARE
}

}  // namespace gangway::simulator
