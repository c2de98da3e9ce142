#pragma once

#include <memory>

#include "execute/cpu/waiter.h"
#include "execute/executor.h"

namespace gangway {

// The executor of ranks without a GPU. It runs each task to its end on the calling thread.
std::unique_ptr<Executor> make_cpu_executor(const ByScope<std::optional<Channels>>& channels,
                                            Selector selector, Waiter waiter);

}  // namespace gangway
