#pragma once

#include "route/route.h"

namespace gangway {

// Times a relay beside the same pair's host channel, and refuses it if it loses. Both ranks call it
// at once. `bytes` is the size of the smallest of their boxes.
Status compare_speed(const Pair& pair, Transport& relay, const Transport& host, std::size_t bytes);

}  // namespace gangway
