#pragma once

#include "comm/assembly.h"

namespace gangway {

// Links this rank to others that its collectives do not reach, for sends and receives. Returns when
// each of them has done the same for this rank.
Status connect_lazily(Assembly& assembly, std::span<const int> ranks);

}  // namespace gangway
