#pragma once

namespace gangway::cli {

// CUDA refuses a legacy IPC handle between two processes with the same PID number, as the first
// processes of two containers have. This uses up numbers until the next child's is this namespace's
// own: its inode number, which no other live namespace on the machine has, modulo 4096.
// It needs no privilege and takes at most about 0.3 s.
void advance_to_distinct_pid();

}  // namespace gangway::cli
