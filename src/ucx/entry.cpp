#include "ucx/entry.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "base/launcher_notify.h"
#include "base/loaded_libraries.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/transport_list.h"
#include "transfer/transfer.h"
#include "ucx/burst.h"
#include "ucx/interface.h"

namespace gangway::ucx {
namespace {

constexpr std::size_t kRoomForConfig = 256;  // More than either of UCX's base tables fills.

// Also as auditwheel renames it: libucp-b39b3ed9.so.0.0.0.
bool is_libucp(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return name.starts_with("libucp.so") || name.starts_with("libucp-");
}

// Otherwise it moves no GPU memory, and its release is not worth a word.
bool may_use_cuda(const std::filesystem::path& libucp) {
  std::error_code ignored;
  const auto is_cuda_module = [](const std::filesystem::path& path) {
    return path.filename().native().starts_with("libuct_cuda");
  };
  return std::ranges::any_of(
             std::filesystem::directory_iterator(libucp.parent_path() / "ucx", ignored),
             is_cuda_module) &&
         ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr;
}

void append(ucs_list_link_t& head, ucs_list_link_t& link) {
  link = {.prev = head.prev, .next = &head};
  head.prev->next = &link;
  head.prev = &link;
}

void add_component(Component& component, const Library& library) {
  component.library = library;
  const std::string_view name = kUcxTransportName;
  std::ranges::copy(name, component.name.begin());
  std::ranges::copy(name, component.transport.name.begin());
  component.md_config = {"gangway memory domain", "GANGWAY_", library.md_config_table,
                         kRoomForConfig};
  component.transport.config = {"gangway transport", "GANGWAY_", library.iface_config_table,
                                kRoomForConfig};
  add_memory_domain(component);
  add_interface(component);
  component.transports = {&component.transports, &component.transports};
  append(component.transports, component.transport.list);
  append(*library.components, component.list);
}

Status join_all() {
  GW_ASSIGN(const bool is_enabled, transfer::is_enabled());
  if (!is_enabled) return {};
  // UCX keeps the components until the process ends, and a forked child has the same ones.
  static std::mutex mutex;
  static auto* const by_library = new std::map<std::string, Component>;
  const std::lock_guard lock(mutex);
  for (const std::string& path : loaded_libraries()) {
    if (!is_libucp(path) || by_library->contains(path)) continue;
    Component& component = (*by_library)[path];
    if (const Result<Library> library = Library::open(path)) {
      add_component(component, *library);
      transfer::prefer_rdma_to_host();
    } else if (may_use_cuda(path)) {
      log(Level::kNotice,
          text("GPU transfers through UCX do not use gangway: {}", describe(library.error())));
      notify_launcher();
    }
  }
  return {};
}

}  // namespace
}  // namespace gangway::ucx

void gangway_after_ucx_arm() noexcept { gangway::ucx::Burst::wait_for_end(); }

void gangway_join_ucx() noexcept {
  using namespace gangway;
  if (const Status joined = catching(ucx::join_all); !joined) {
    log(Level::kNotice,
        text("GPU transfers through UCX do not use gangway: {}", describe(joined.error())));
  }
}
