#pragma once

#include <array>
#include <cstdint>

#include "route/route.h"

namespace gangway {

using ProbeSeed = std::array<std::uint8_t, 32>;

// Where in a box the pattern goes.
inline constexpr Extent kProbed{kSignalBytes, kSignalBytes + 4 * kKiB};

// Sends a pattern through a route as an executor would. Drivers advertise routes that hang or
// corrupt, and a pattern that only the receiver could have chosen shows that the memory is its own.
Status write_pattern(const Pair& pair, std::byte* outbox, const ProbeSeed& seed);

// Leaves the inbox zeroed again.
Status check_pattern(const Pair& pair, std::byte* inbox, const ProbeSeed& seed);

}  // namespace gangway
