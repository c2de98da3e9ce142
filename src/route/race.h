#pragma once

#include "route/route.h"

namespace gangway {

// Times a relay beside the same pair's host channel, and refuses it if it loses. Both ranks call it
// at once. `bytes` is the size of the smallest of their boxes.
Status race_against_host(const Pair& pair, Method& relay, const Method& host, std::size_t bytes);

}  // namespace gangway
