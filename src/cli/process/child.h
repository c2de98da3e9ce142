#pragma once

#include <sys/types.h>

#include <functional>

#include "base/descriptor.h"

// For processes that have only one thread.

namespace gangway::cli {

struct Pipe {
  Descriptor read_end;
  Descriptor write_end;

  static Result<Pipe> open();
};

// Forks. The child exits with what `body` returns, and is killed if this process dies first.
Result<pid_t> start_child(const std::function<int()>& body);

// The kernel forgets that tie when a process changes its credentials.
void die_with_parent();

// Replaces this process. Returns only 126 or 127, as a shell does if it cannot start a command.
int execute(const std::vector<std::string>& command);

// As a shell reports a wait status: the exit code, or 128 plus the signal.
int shell_status(int wait_status);
int wait_for(pid_t child);

// Runs `body` in a child while doing the duties of a container's first process: passing signals on
// and reaping orphans. Returns the child's wait status.
Result<int> supervise(const std::function<int()>& body);

}  // namespace gangway::cli
