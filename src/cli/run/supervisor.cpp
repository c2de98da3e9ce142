#include "cli/run/supervisor.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/descriptor.h"
#include "cli/process/child.h"
#include "diagnose/program/files.h"

namespace gangway::cli {
namespace {

sigset_t every_signal() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

// Takes the signal's default action. A namespace's first process is immune, and just returns.
void suffer(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  ::raise(signal);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  ::sigprocmask(SIG_BLOCK, &only, nullptr);
}

bool is_stopped(pid_t process) {
  const std::string status = read_small_file(text("/proc/{}/stat", process)).value_or("");
  const std::size_t name_end = status.rfind(") ");
  return name_end != std::string::npos && lowercase(status.substr(name_end + 2, 1)) == "t";
}

// A shell sees only this process stop. Somebody may continue or kill the program by its own PID,
// which wakes no stopped parent, so a helper watches for that meanwhile. Returns the helper's PID.
pid_t stop_with(pid_t program, int signal) {
  const pid_t self = ::getpid();
  const Result<pid_t> helper = start_child([&]() -> int {
    while (true) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      if (!is_stopped(program)) ::kill(self, SIGCONT);
    }
  });
  // Stopping would discard a SIGCONT that has come in since.
  sigset_t pending;
  ::sigpending(&pending);
  if (sigismember(&pending, SIGCONT) == 0) suffer(signal);
  if (!helper) return -1;
  ::kill(*helper, SIGKILL);
  wait_for(*helper);
  return *helper;
}

bool sent_to_group_by_terminal(const siginfo_t& info) {
  if (info.si_code != SI_KERNEL) return false;
  switch (info.si_signo) {
    case SIGINT:
    case SIGQUIT:
    case SIGTSTP:
    case SIGTTIN:
    case SIGTTOU:
    case SIGWINCH: return true;
    // A hang-up goes to the session's leader alone, and to the group once the leader is gone.
    case SIGHUP: return ::getsid(0) != ::getpid();
    default: return false;
  }
}

bool should_pass_on(const siginfo_t& info, pid_t program) {
  if (sent_to_group_by_terminal(info)) return ::getpgid(program) != ::getpgrp();
  // The program signalled its group or its parent. Only by `kill 1` can it have meant itself.
  return info.si_code != SI_USER || info.si_pid != program || ::getpid() == 1;
}

}  // namespace

Result<pid_t> start_program(const std::function<int()>& body) {
  const sigset_t all = every_signal();
  sigset_t before;
  ::sigprocmask(SIG_BLOCK, &all, &before);
  const auto child_handler = std::signal(SIGCHLD, SIG_DFL);
  return start_child([&] {
    std::signal(SIGCHLD, child_handler);
    ::sigprocmask(SIG_SETMASK, &before, nullptr);
    return body();
  });
}

void leave_descriptors_to_program(int kept) {
  for (const auto& entry : diagnose::program::files_matching("/proc/self/fd", "*")) {
    const int number = static_cast<int>(parse_unsigned(entry.filename().string()).value_or(kept));
    if (number != STDERR_FILENO && number != kept) ::close(number);
  }
}

int supervise_program(pid_t program) {
  const sigset_t all = every_signal();
  pid_t helper = -1;
  while (true) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&all, &info);
    if (signal == SIGCHLD) {
      int status = 0;
      for (pid_t changed = 0; (changed = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (changed != program) continue;
        if (!WIFSTOPPED(status)) return status;
        helper = stop_with(program, WSTOPSIG(status));
      }
    } else if (signal > 0 && (signal != SIGCONT || info.si_pid != helper) &&
               should_pass_on(info, program)) {
      ::kill(program, signal);
    }
  }
}

int end_like(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    const rlimit no_core{0, 0};
    ::setrlimit(RLIMIT_CORE, &no_core);
    // A core_pattern that names a pipe disregards the limit.
    ::prctl(PR_SET_DUMPABLE, 0);
    suffer(WTERMSIG(wait_status));
  }
  return shell_status(wait_status);
}

}  // namespace gangway::cli
