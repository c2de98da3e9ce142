#pragma once

#include "diagnose/program/loader.h"
#include "diagnose/program/verdict.h"

namespace gangway::diagnose::program {

// The release of UCX that a libucp is, such as "1.20", if gangway's transport knows it.
Result<std::string> known_ucx_release(const Path& libucp);

// Adds what would reach gangway through UCX, UCC or TensorPipe, and returns whether there is any.
bool judge_transfer_users(const std::vector<LoadedObject>& objects, Verdict& verdict);

}  // namespace gangway::diagnose::program
