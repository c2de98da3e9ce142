#pragma once

#include "cli/bench/options.h"

namespace gangway::cli {

// `gangway bench`. Returns the exit status.
int bench(const BenchOptions& options);

}  // namespace gangway::cli
