#pragma once

#include <memory>

#include "execute/gpu/executor.h"

namespace gangway {

// The `fused` executor: one polling kernel per call, of at most `blocks` blocks. It is slow unless
// the ranks run at the same time, and no channel may be relayed.
Result<std::unique_ptr<Launcher>> make_fused_launcher(const Gpu& gpu, const Channels& channels,
                                                      std::uint32_t blocks, KernelContext context);

}  // namespace gangway
