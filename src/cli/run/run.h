#pragma once

#include <string>
#include <vector>

namespace gangway::cli {

// `gangway run`. Ends as the program ends; 126 or 127 if it cannot be started, as in a shell.
int run(const std::vector<std::string>& command);

}  // namespace gangway::cli
