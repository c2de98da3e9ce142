#pragma once

#include "base/error.h"
#include "route/net/transport.h"

namespace gangway::net {

// Loads the module, and UCX with it, once and for good.
Result<OpenTransport> load_module();

}  // namespace gangway::net
