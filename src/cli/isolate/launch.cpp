#include "cli/isolate/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <thread>

#include "base/settings.h"
#include "cli/exit_status.h"
#include "cli/isolate/mounts.h"
#include "cli/isolate/network.h"
#include "cli/process/child.h"
#include "cli/process/pid_number.h"

// The caller forks a hub, which owns the bridge and the common directory. The hub forks a process
// per rank, which makes the namespaces and forks their first process, which supervises the body.

namespace gangway::cli {
namespace {

constexpr auto kTimeToFollow = std::chrono::seconds(3);

Status enter_namespace(int kind, const char* name) {
  return check_errno(::unshare(kind), text("creating a private {} namespace", name));
}

Status write_file(const char* path, const std::string& content) {
  GW_ASSIGN(const auto file, Descriptor::adopt(::open(path, O_WRONLY | O_CLOEXEC), path));
  return check_errno(::write(file.get(), content.data(), content.size()), path);
}

// Ids map to themselves, so that files and the MPS daemon see the same user.
Status enter_user_namespace() {
  const std::string users = text("{0} {0} 1", ::geteuid());
  const std::string groups = text("{0} {0} 1", ::getegid());
  GW_TRY(enter_namespace(CLONE_NEWUSER, "user"));
  die_with_parent();
  GW_TRY(write_file("/proc/self/setgroups", "deny"));
  GW_TRY(write_file("/proc/self/uid_map", users));
  return write_file("/proc/self/gid_map", groups);
}

int wait_for_ranks(std::map<pid_t, int> ranks) {
  int first_failure = 0;
  Deadline timeout = kNever;
  while (!ranks.empty() && !passed(timeout)) {
    int status = 0;
    const pid_t ended = ::waitpid(-1, &status, first_failure == 0 ? 0 : WNOHANG);
    if (ended == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const auto rank = ranks.extract(ended);
    if (!rank || shell_status(status) == 0 || first_failure != 0) continue;
    first_failure = shell_status(status);
    timeout = after(kTimeToFollow);
    if (first_failure > 128) {
      complain(text("rank {} was ended by signal {}", rank.mapped(), first_failure - 128));
    }
  }
  for (const auto& [pid, rank] : ranks) ::kill(pid, SIGKILL);
  for (const auto& [pid, rank] : ranks) wait_for(pid);
  return first_failure;
}

class Launcher {
 public:
  Launcher(const Launch& launch, const std::function<int(int)>& body)
      : launch_(launch), body_(body) {}

  Result<int> run() {
    std::signal(SIGCHLD, SIG_DFL);
    GW_ASSIGN(refusals_, Pipe::open());
    GW_ASSIGN(gate_, Pipe::open());
    GW_ASSIGN(const pid_t hub, start_child([this] { return or_refuse(run_hub()); }));
    refusals_.write_end = {};

    // Every process closes its end once it is ready.
    std::array<char, PIPE_BUF> refusal{};
    if (::read(refusals_.read_end.get(), refusal.data(), refusal.size() - 1) > 0) {
      ::kill(hub, SIGKILL);
      wait_for(hub);
      return fail(Code::kInvalidArgument, "cannot start the ranks as asked: {}", refusal.data());
    }
    const std::string tickets(launch_.ranks, 'x');
    GW_TRY(check_errno(::write(gate_.write_end.get(), tickets.data(), tickets.size()), "write"));
    return wait_for(hub);
  }

 private:
  bool isolates() const { return launch_.isolation != Isolation::kNone; }

  int or_refuse(const Result<int>& status) const {
    if (status) return *status;
    const std::string& reason = status.error().detail;
    if (::write(refusals_.write_end.get(), reason.c_str(), reason.size() + 1) < 0) complain(reason);
    return kBadUsage;
  }

  Result<int> run_hub() {
    gate_.write_end = {};
    if (isolates()) {
      if (!enter_namespace(CLONE_NEWNS, "mount")) {
        GW_TRY(enter_user_namespace());
        GW_TRY(enter_namespace(CLONE_NEWNS, "mount"));
      }
      GW_TRY(enter_namespace(CLONE_NEWNET, "network"));
      GW_TRY(prepare_common_directory(launch_.kept, launch_.broker_directory));
      GW_TRY(create_bridge());
    } else if (!launch_.broker_directory.empty()) {
      ::setenv(setting::kDirectory.name, launch_.broker_directory.c_str(), 1);
    }
    std::map<pid_t, int> ranks;
    for (int rank = 0; rank < launch_.ranks; ++rank) {
      GW_ASSIGN(const pid_t pid, start_child([&] {
                  return isolates() ? or_refuse(run_isolated(rank)) : run_body(rank);
                }));
      ranks[pid] = rank;
    }
    refusals_.write_end = {};
    return wait_for_ranks(std::move(ranks));
  }

  Result<int> run_isolated(int rank) {
    {
      GW_ASSIGN(const auto netlink, open_netlink());
      GW_TRY(enter_namespace(CLONE_NEWNET, "network"));
      GW_TRY(join_bridge(netlink, rank));
    }
    GW_TRY(enter_namespace(CLONE_NEWIPC, "IPC"));
    GW_TRY(enter_namespace(CLONE_NEWUTS, "UTS"));
    GW_TRY(enter_namespace(CLONE_NEWNS, "mount"));
    GW_TRY(enter_namespace(CLONE_NEWPID, "PID"));
    const std::string name = text("rank{}", rank);
    GW_TRY(check_errno(::sethostname(name.data(), name.size()), "setting the host name"));
    GW_ASSIGN(const pid_t first, start_child([&] { return or_refuse(run_first_process(rank)); }));
    refusals_.write_end = {};
    // Exit handlers may start threads, which a process cannot once its children's namespace is
    // dead.
    ::_exit(wait_for(first));
  }

  Result<int> run_first_process(int rank) {
    GW_TRY(mount_private_directories(launch_.isolation == Isolation::kContainer, launch_.kept));
    if (launch_.distinct_pids) advance_to_distinct_pid();
    refusals_.write_end = {};
    return supervise([&] { return run_body(rank); }).map(shell_status);
  }

  int run_body(int rank) {
    refusals_ = {};
    char ticket = 0;
    if (::read(gate_.read_end.get(), &ticket, 1) != 1) return kBadUsage;
    gate_ = {};
    return body_(rank);
  }

  const Launch& launch_;
  const std::function<int(int)>& body_;
  Pipe refusals_;
  Pipe gate_;
};

}  // namespace

Result<int> launch_ranks(const Launch& launch, const std::function<int(int rank)>& body) {
  return Launcher(launch, body).run();
}

}  // namespace gangway::cli
