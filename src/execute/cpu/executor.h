#pragma once

#include <memory>

#include "execute/cpu/patience.h"
#include "execute/executor.h"

namespace gangway {

// Runs each task to its end on the calling thread.
std::unique_ptr<Executor> make_cpu_executor(const Channels& channels, Board board,
                                            PeerCheck check_peer);

}  // namespace gangway
