#pragma once

#include "execute/choice.h"
#include "execute/gpu/kernels.h"

namespace gangway {

// The executor of ranks on GPUs, both `fused` and `stream`. It gives each scope's channels a
// Launcher of the one kind or the other, and keeps the communicator's tasks in order on their
// streams. Init makes it with the context current.
Result<std::unique_ptr<Executor>> make_gpu_executor(
    const Gpu& gpu, const Kernels& kernels, const ExecutorChoice& choice,
    const ByScope<std::optional<Channels>>& channels, Selector selector, HostStatus host_status);

}  // namespace gangway
