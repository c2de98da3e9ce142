#include "support/machine.h"

#include <sys/syscall.h>
#include <fstream>

#include "base/random.h"
#include "cli/isolate/launch.h"
#include "cli/process/child.h"
#include "cuda/kernel_image.h"
#include "support/expect.h"
#include "topology/identity.h"

namespace gangway::test {

bool has_gpu() {
  static const bool found =
      (kKernelsCudaMajor > 0 || is_simulated()) &&
      cli::wait_for(must(cli::start_child([] { return uses_gpu().value_or(false) ? 0 : 1; }))) == 0;
  return found;
}

bool is_simulated() { return std::getenv("SIMULATED_MACHINE") != nullptr; }

bool is_emulated() {
  void* list = nullptr;
  std::size_t bytes = 0;
  return ::syscall(SYS_get_robust_list, 0, &list, &bytes) != 0 && errno == ENOSYS;
}

bool is_slow_build() {
#ifdef GANGWAY_SANITIZED
  return true;
#else
  return false;
#endif
}

const std::string& why_no_isolation() {
  static const std::string reason = [] {
    const auto status =
        cli::launch_ranks({1, cli::Isolation::kContainer, false}, [](int /*rank*/) { return 0; });
    return status ? "" : status.error().detail;
  }();
  return reason;
}

TemporaryDirectory::TemporaryDirectory()
    : path_(std::filesystem::temp_directory_path() / ("gangway-test-" + hex(random_bytes<8>()))) {
  std::filesystem::create_directory(path_);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void TemporaryDirectory::write(const std::string& file, const std::string& content) const {
  std::filesystem::create_directories((path_ / file).parent_path());
  std::ofstream(path_ / file) << content;
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  ::setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (before_) {
    ::setenv(name_, before_->c_str(), 1);
  } else {
    ::unsetenv(name_);
  }
}

}  // namespace gangway::test
