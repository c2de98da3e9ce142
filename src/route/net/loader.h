#pragma once

#include <filesystem>

#include "base/error.h"
#include "route/net/transport.h"

namespace gangway::net {

// Beside the library, which the command has a copy of.
std::filesystem::path module_path();

// Loads the module, and UCX with it, once and for good.
Result<OpenTransport> load_module();

}  // namespace gangway::net
