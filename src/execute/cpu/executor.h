#pragma once

#include <functional>
#include <memory>

#include "execute/executor.h"

namespace gangway {

// An error if the peer at this port will never signal again.
using PeerCheck = std::function<Status(int port)>;

// Runs each call to its end on the calling thread.
std::unique_ptr<Executor> make_cpu_executor(const Channels& channels, PeerCheck check_peer);

}  // namespace gangway
