#pragma once

#include <string>
#include <vector>

namespace gangway::cli {

// `gangway run --check`. It only reads files: nothing of the program is run or loaded.
int check_program(const std::vector<std::string>& command, bool as_json);

}  // namespace gangway::cli
