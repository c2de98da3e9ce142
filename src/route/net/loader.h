#pragma once

#include <filesystem>

#include "base/error.h"
#include "route/net/ucx_module.h"

namespace gangway::net {

// Beside the library, which the command has a copy of.
std::filesystem::path module_path();

// Loads the module, and UCX with it, once and for good.
Result<OpenUcxModule> load_module();

}  // namespace gangway::net
