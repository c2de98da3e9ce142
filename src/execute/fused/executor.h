#pragma once

#include <memory>

#include "execute/executor.h"
#include "execute/gpu/gpu.h"

namespace gangway {

// One polling kernel per call, of at most `blocks` blocks. The ranks must run at the same time.
Result<std::unique_ptr<Executor>> make_fused_executor(const Gpu& gpu, const Channels& channels,
                                                      std::uint32_t blocks);

}  // namespace gangway
