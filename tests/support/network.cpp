#include "support/network.h"

#include <sys/mount.h>

#include <filesystem>
#include <fstream>

#include "base/descriptor.h"
#include "base/settings.h"
#include "cli/isolate/launch.h"
#include "support/expect.h"
#include "support/machine.h"

namespace gangway::test {
namespace {

constexpr const char* kSlowLink =
    "tc qdisc add dev eth0 root tbf rate 5mbit burst 16k latency 50ms";
constexpr const char* kLossyLink =
    "nft 'add table inet loss; add chain inet loss in { type filter hook input priority 0; };"
    "add rule inet loss in iifname eth0 numgen random mod 100 < 3 drop'";

bool succeeds(const char* command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are those two.
  return std::system(text("PATH=$PATH:/usr/sbin:/sbin; {}", command).c_str()) == 0;
}

}  // namespace

void move_to_machine(int machine) {
  const char* const boot_id = "/dev/shm/boot_id";
  std::ofstream(boot_id) << text("00000000-0000-4000-8000-{:012}\n", machine);
  must(check_errno(::mount(boot_id, "/proc/sys/kernel/random/boot_id", nullptr, MS_BIND, nullptr),
                   "changing the boot id"));
  const std::string directory = text("{}/machine-{}", setting::kDirectory.value(), machine);
  std::filesystem::create_directory(directory);
  ::setenv(setting::kDirectory.name, directory.c_str(), 1);
}

const std::string& why_no_shaping() {
  static const std::string reason = []() -> std::string {
    if (!why_no_isolation().empty()) return why_no_isolation();
    const int status =
        must(cli::launch_ranks({1, cli::Isolation::kSealed, false}, [](int /*rank*/) {
          return succeeds(kSlowLink) && succeeds(kLossyLink) ? 0 : 1;
        }));
    return status == 0 ? "" : "tc and nft cannot slow a link and drop its packets here";
  }();
  return reason;
}

void slow_down_link() { EXPECT_TRUE(succeeds(kSlowLink)); }
void make_link_lossy() { EXPECT_TRUE(succeeds(kLossyLink)); }

std::uint64_t bytes_on_the_wire() {
  return parse_unsigned(read_small_file("/sys/class/net/eth0/statistics/tx_bytes").value()).value();
}

}  // namespace gangway::test
