#pragma once

#include "diagnose/program/verdict.h"

namespace gangway::diagnose::program {

// What `gangway run --check` does: finds out whether preloading `library` would put gangway under
// this command. It only reads files, so nothing of the program is run or loaded.
Result<Verdict> examine(const std::vector<std::string>& command, const Path& library);

}  // namespace gangway::diagnose::program
