#include "cli/run/run.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/settings.h"
#include "cli/exit_status.h"
#include "cli/process/child.h"
#include "cli/process/pid_number.h"

namespace gangway::cli {
namespace {

Result<std::filesystem::path> find_library() {
  std::error_code error;
  const auto self = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return fail_errno("finding this program through /proc/self/exe", error.value());
  const auto library = self.parent_path().parent_path() / "lib/gangway/libnccl.so.2";
  GW_TRY(check_errno(::access(library.c_str(), R_OK), library.string()));
  return library;
}

void prepend(const char* variable, const std::string& entry) {
  const std::string rest = environment(variable);
  ::setenv(variable, (rest.empty() ? entry : entry + ":" + rest).c_str(), 1);
}

Status preload_library() {
  GW_ASSIGN(const auto library, find_library());
  const std::string path = library.string();
  if (path.find_first_of(":;$") != std::string::npos) {
    return fail(Code::kInvalidArgument,
                "the loader cannot take a path with ':', ';' or '$' in it; move {}", path);
  }
  if (path.find(' ') == std::string::npos) {
    prepend("LD_PRELOAD", path);
  } else {  // A space separates entries in LD_PRELOAD, but not in the search path.
    prepend("LD_LIBRARY_PATH", library.parent_path().string());
    prepend("LD_PRELOAD", library.filename().string());
  }
  // vLLM opens NCCL by path, which a preload does not affect.
  ::setenv("VLLM_NCCL_SO_PATH", path.c_str(), 1);
  return {};
}

// Returns if this is a namespace's first process, which cannot kill itself.
void die_of(int signal) {
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  ::raise(signal);
}

}  // namespace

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

int run(const std::vector<std::string>& command) {
  if (const Status preloaded = preload_library(); !preloaded) {
    complain(describe(preloaded.error()));
    return kBadUsage;
  }
  if (!in_private_pid_namespace()) return execute(command);

  advance_to_distinct_pid();
  const Result<int> ended = supervise([&] { return execute(command); });
  if (!ended) {
    complain(describe(ended.error()));
    return kFault;
  }
  if (WIFSIGNALED(*ended)) die_of(WTERMSIG(*ended));
  return shell_status(*ended);
}

}  // namespace gangway::cli
