#pragma once

#include "comm/resources.h"
#include "comm/shape.h"

namespace gangway {

// Links this rank to others that its collectives do not reach, at their first send or receive.
// Returns when each of them has done the same for this rank.
Status connect_lazily(const CommShape& shape, CommResources& resources, std::span<const int> ranks);

}  // namespace gangway
