#pragma once

#include "diagnose/program/command_line.h"

namespace gangway::diagnose::program {

struct PythonPackages {
  std::vector<Path> searched;
  std::vector<Path> libraries;  // Of the packages known to use NCCL, in the order they load.
  Path vllm;                    // Empty if it is not installed.
};

// Works out an interpreter's import path without running it. Finds nothing for other programs.
PythonPackages find_python_packages(const Invocation& invocation);

}  // namespace gangway::diagnose::program
