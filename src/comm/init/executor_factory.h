#pragma once

#include "comm/assembly.h"
#include "comm/init/link_info.h"

namespace gangway {

// Builds the executor on a wired assembly's links.
//
// Where large messages are relayed, or take rings through a mesh, small ones get channels of their
// own: a relay's companion in host memory, or the front of any other link's inbox.
Result<std::unique_ptr<Executor>> make_executor(const Assembly& assembly,
                                                const std::vector<LinkInfo>& links);

}  // namespace gangway
