#include "route/net/loader.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/bytes.h"
#include "base/resource_limits.h"

namespace gangway::net {
namespace {

// As it loads, UCX would otherwise patch mmap and install signal handlers. What the user has set
// holds.
constexpr std::array kQuietLoading{"UCX_MEM_EVENTS=no", "UCX_ERROR_SIGNALS=", "UCX_DEBUG_SIGNO=0",
                                   "UCX_LOG_LEVEL=fatal", "UCX_WARN_UNUSED_ENV_VARS=n"};

// Unlike setenv, this frees nothing that another thread's getenv may be reading.
class ScopedDefaults : Immovable {
 public:
  ScopedDefaults() {
    static auto* const extended = new std::vector<char*>;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
      extended->push_back(*entry);
    for (const std::string_view entry : kQuietLoading) {
      if (std::getenv(std::string(entry.substr(0, entry.find('='))).c_str()) != nullptr) continue;
      extended->push_back(const_cast<char*>(entry.data()));
    }
    extended->push_back(nullptr);
    before_ = std::exchange(environ, ours_ = extended->data());
    // Any thread that UCX starts takes none of the program's signals.
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &signals_);
  }
  ~ScopedDefaults() {
    if (environ == ours_) environ = before_;
    ::pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
  }

 private:
  char** before_;
  char** ours_;
  sigset_t signals_{};
};

Result<OpenUcxModule> load() {
  const std::string path = module_path();
  const ScopedDefaults defaults;
  void* module = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* entry = module == nullptr ? nullptr : ::dlsym(module, kModuleEntry);
  if (entry == nullptr) return fail(cause::kUcxMissing, "{}", ::dlerror());
  return reinterpret_cast<OpenUcxModule>(entry);
}

}  // namespace

std::filesystem::path module_path() {
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&load_module), &own);
  std::error_code ignored;
  const std::filesystem::path file = own.dli_fname == nullptr ? "" : own.dli_fname;
  if (file.filename().native().find(".so") != std::string::npos) {
    return std::filesystem::weakly_canonical(file, ignored).parent_path() / kModuleFile;
  }
  const auto command = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return command.parent_path().parent_path() / "lib/gangway" / kModuleFile;
}

Result<OpenUcxModule> load_module() {
  // Otherwise UCX would seem to be missing, and that answer is kept.
  static std::atomic<bool> tried = false;
  if (!tried) {
    GW_TRY(require_descriptors(4, "loading UCX"));
    GW_TRY(require_address_space(32 * kMiB, "loading UCX"));
  }
  static const auto* const loaded = new Result<OpenUcxModule>(load());
  tried = true;
  return *loaded;
}

}  // namespace gangway::net
