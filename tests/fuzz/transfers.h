#pragma once

#include "fuzz/targets.h"

namespace gangway::test {

// The keys and messages of transfers.
std::vector<FuzzTarget> transfer_targets();

}  // namespace gangway::test
