#pragma once

#include <memory>

#include "execute/executor.h"
#include "execute/gpu/gpu.h"

namespace gangway {

// For ranks that take turns on one GPU, where a spinning kernel would hold it for a whole slice.
// The stream itself waits, and each phase is a kernel of at most `blocks` blocks.
Result<std::unique_ptr<Executor>> make_stream_executor(const Gpu& gpu, const Channels& channels,
                                                       std::uint32_t blocks);

}  // namespace gangway
