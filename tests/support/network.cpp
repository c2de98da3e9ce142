#include "support/network.h"

#include <sys/mount.h>

#include <filesystem>
#include <fstream>

#include "base/descriptor.h"
#include "base/settings.h"
#include "support/expect.h"

namespace gangway::test {

void move_to_machine(int machine) {
  const char* const boot_id = "/dev/shm/boot_id";
  std::ofstream(boot_id) << text("00000000-0000-4000-8000-{:012}\n", machine);
  must(check_errno(::mount(boot_id, "/proc/sys/kernel/random/boot_id", nullptr, MS_BIND, nullptr),
                   "changing the boot id"));
  const std::string directory = text("{}/machine-{}", setting::kDirectory.value(), machine);
  std::filesystem::create_directory(directory);
  ::setenv(setting::kDirectory.name, directory.c_str(), 1);
}

std::uint64_t bytes_on_the_wire() {
  return parse_unsigned(read_small_file("/sys/class/net/eth0/statistics/tx_bytes").value()).value();
}

}  // namespace gangway::test
