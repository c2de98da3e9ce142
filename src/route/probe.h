#pragma once

#include <array>
#include <cstdint>

#include "execute/gpu/gpu.h"

namespace gangway {

using ProbeSeed = std::array<std::uint8_t, 32>;

// Sends a pattern through a route as an executor would. Drivers advertise routes that hang or
// corrupt, and a pattern that only the receiver could have chosen shows that the memory is its own.
// `gpu` is null on the CPU.
Status write_pattern(const Gpu* gpu, std::byte* outbox, const ProbeSeed& seed);

// Leaves the inbox zeroed again.
Status check_pattern(const Gpu* gpu, std::byte* inbox, const ProbeSeed& seed);

}  // namespace gangway
