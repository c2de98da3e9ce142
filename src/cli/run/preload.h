#pragma once

#include "diagnose/program/files.h"

namespace gangway::cli {

using diagnose::program::Path;

// The library of this installation, if the loader can be given its path.
Result<Path> find_library();

// Sets this process's environment so that the programs it starts get that library.
void preload(const Path& library);

}  // namespace gangway::cli
