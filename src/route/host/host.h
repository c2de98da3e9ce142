#pragma once

#include "route/route.h"

// `host`: an inbox is a memfd that both ranks map, and pin if they use GPUs.

namespace gangway {

Result<Transports> host_transports(const Pair& pair);

inline constexpr Route kHostRoute{
    "host", {.medium = Medium::kHostMemory, .slots_on_host = true}, host_transports};

}  // namespace gangway
