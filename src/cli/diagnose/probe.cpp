#include "cli/diagnose/probe.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/settings.h"
#include "cli/process/child.h"

namespace gangway::cli {

Result<std::string> probe_bytes(const std::function<std::string()>& body) {
  GW_ASSIGN(const auto timeout, setting::kProbeTimeout.duration());
  GW_ASSIGN(Pipe pipe, Pipe::open());
  GW_ASSIGN(const pid_t child, start_child([&] {
              // One that cannot be killed must not keep a reader of our output waiting.
              const Descriptor nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
              for (const int output : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(nowhere.get(), output);
              const std::string bytes = body();
              return std::cmp_equal(::write(pipe.write_end.get(), bytes.data(), bytes.size()),
                                    bytes.size())
                         ? 0
                         : 1;
            }));
  pipe.write_end = {};
  const Deadline deadline = after(timeout);
  std::string bytes;
  std::array<char, 4096> block{};
  while (poll_until({pipe.read_end.get(), POLLIN, 0}, deadline)) {
    const ssize_t got = ::read(pipe.read_end.get(), block.data(), block.size());
    if (got > 0) bytes.append(block.data(), got);
    if (got > 0 || (got < 0 && errno == EINTR)) continue;
    const int status = shell_status(wait_for(child));
    if (status == 0) return bytes;
    return fail(Code::kSystem, "the probe ended with status {}", status);
  }
  ::kill(child, SIGKILL);
  return fail(Code::kSystem, "there was no answer within GANGWAY_PROBE_TIMEOUT");
}

Result<std::string> checked_root(const std::string& root) {
  std::error_code absent;
  if (root.empty() || std::filesystem::is_directory(root, absent)) return root == "/" ? "" : root;
  return fail(Code::kInvalidArgument, "--root {}: it is no directory", root);
}

}  // namespace gangway::cli
