#pragma once

#include "diagnose/program/files.h"

namespace gangway::diagnose::program {

struct Invocation {
  Path program;  // With its links kept, by which Python finds its virtual environment.
  std::vector<std::string> arguments;
};

// What a command comes to after PATH, `#!` lines and `env`. The variables that `env` would set are
// set in this process.
Result<Invocation> resolve_command(std::vector<std::string> words);

}  // namespace gangway::diagnose::program
