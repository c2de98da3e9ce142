#include "cli/process/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/thread.h"
#include "cli/exit_status.h"

namespace gangway::cli {

Result<Pipe> Pipe::open() {
  std::array<int, 2> ends{};
  GW_TRY(check_errno(::pipe2(ends.data(), O_CLOEXEC), "pipe"));
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

void die_with_parent() { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

Result<pid_t> start_child(const std::function<int()>& body) {
  std::fflush(nullptr);
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  GW_TRY(check_errno(child, "fork"));
  if (child > 0) return child;

  die_with_parent();
  // From a new PID namespace the parent shows as 0.
  if (::getppid() != parent && ::getppid() != 0) ::_exit(kFault);
  int status = kFault;
  const Status ran = catching([&] {
    status = body();
    return Status();
  });
  if (!ran) complain(describe(ran.error()));
  std::exit(status);
}

int execute(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  ::execvp(arguments.front(), arguments.data());
  const int number = errno;
  complain(describe(fail_errno(text("cannot run {}", command.front()), number).value()));
  return number == ENOENT ? 127 : 126;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return kFault;
  }
  return shell_status(status);
}

Result<int> supervise(const std::function<int()>& body) {
  // Job control is left alone, so that Ctrl-Z stops this process along with the child.
  sigset_t taken;
  sigset_t before;
  sigfillset(&taken);
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&taken, signal);
  ::sigprocmask(SIG_BLOCK, &taken, &before);
  const auto child_handler = std::signal(SIGCHLD, SIG_DFL);

  GW_ASSIGN(const pid_t child, start_child([&] {
              std::signal(SIGCHLD, child_handler);
              ::sigprocmask(SIG_SETMASK, &before, nullptr);
              return body();
            }));
  while (true) {
    siginfo_t info;
    const int signal = ::sigwaitinfo(&taken, &info);
    if (signal == SIGCHLD) {
      int status = 0;
      for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == child) return status;
      }
    } else if (signal > 0) {
      // A terminal's keys reach the whole process group, so the child has had those already.
      const bool typed = info.si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
      if (!typed || ::getpgid(child) != ::getpgrp()) ::kill(child, signal);
    }
  }
}

}  // namespace gangway::cli
