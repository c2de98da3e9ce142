#pragma once

#include "route/route.h"

// `host`: an inbox is a memfd that both ranks map, and pin if they use GPUs.

namespace gangway {

Result<std::vector<std::unique_ptr<Transport>>> host_transports(const Pair& pair);

}  // namespace gangway
