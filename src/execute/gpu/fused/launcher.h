#pragma once

#include "execute/gpu/launcher.h"

namespace gangway {

// The `fused` executor: one polling kernel per call, of at most `blocks` blocks. It is slow unless
// the ranks run at the same time, and no channel may have a proxy.
Result<std::unique_ptr<Launcher>> make_fused_launcher(const LaunchSetup& setup,
                                                      const Channels& channels);

}  // namespace gangway
