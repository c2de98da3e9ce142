#pragma once

#include <sys/types.h>

#include <functional>

#include "base/error.h"

// Whoever started `gangway run` takes it for the program, so it has to act like the program.

namespace gangway::cli {

// Runs `body` in a child that has this process's signal settings, and dies with it. From then on
// this process holds every signal for supervise_program().
Result<pid_t> start_program(const std::function<int()>& body);

// Closes all descriptors but standard error and `kept`, so that a pipe or a lock is released when
// the program closes it.
void leave_descriptors_to_program(int kept);

// Passes signals on, stops while the program is stopped, and reaps orphans. Returns the program's
// wait status.
int supervise_program(pid_t program);

// Dies of the signal that killed the program, if any did and this process can. Otherwise returns
// the status to exit with.
int end_like(int wait_status);

}  // namespace gangway::cli
