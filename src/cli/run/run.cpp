#include "cli/run/run.h"

#include <unistd.h>

#include <cstdlib>

#include "base/descriptor.h"
#include "base/launcher_notify.h"
#include "base/pid_namespace.h"
#include "base/random.h"
#include "cli/exit_status.h"
#include "cli/process/child.h"
#include "cli/process/pid_number.h"
#include "cli/run/preload.h"
#include "cli/run/supervisor.h"

namespace gangway::cli {
namespace {

// Empty where sockets are forbidden, which costs only the warning.
Descriptor listen_for_calls(const std::string& token) {
  Descriptor listener(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{};
  const socklen_t length = launcher_address(token, address);
  if (::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), length) != 0) return {};
  return listener;
}

void warn_unless_called(const Descriptor& listener, const std::string& program) {
  if (!listener || poll_until({listener.get(), POLLIN, 0}, after(std::chrono::seconds(0)))) return;
  // A full pipe that nobody reads must not hold back the program's status.
  if (!poll_until({STDERR_FILENO, POLLOUT, 0}, after(std::chrono::seconds(1)))) return;
  complain(
      text("warning: {0} never called gangway. Perhaps it ended before using NCCL, or UCX or "
           "TensorPipe on GPU memory; links them statically; opens NCCL by path; or starts its "
           "workers elsewhere or without LD_PRELOAD. Try: gangway run --check {0}",
           printable_line(program)));
}

}  // namespace

int run(const std::vector<std::string>& command) {
  const Result<Path> library = find_library();
  if (!library) {
    complain(describe(library.error()));
    return kBadUsage;
  }
  preload(*library);
  const std::string token = hex(random_bytes<16>());
  const Descriptor listener = listen_for_calls(token);

  if (in_private_pid_namespace()) advance_to_distinct_pid();
  const Result<pid_t> program = start_program([&] {
    ::setenv(kLauncherVariable, token.c_str(), 1);
    const int status = execute(command);
    notify_launcher();  // That it could not start is all there is to say.
    return status;
  });
  if (!program) return conclude(fail(program.error()));
  notify_launcher();  // An outer `run` no longer hears the program, and leaves the warning to this
                      // one.
  leave_descriptors_to_program(listener.get());

  const int ended = supervise_program(*program);
  warn_unless_called(listener, command.front());
  return end_like(ended);
}

}  // namespace gangway::cli
