#pragma once

#include "route/route.h"

namespace gangway {

// Replaces a TCP connection by a Unix socket from the broker, if both ranks reach the same one.
// Both call it at once. If that fails the connection stays, and `passed_over` says why.
Status introduce_through_broker(const Pair& pair, Peer& peer);

}  // namespace gangway
