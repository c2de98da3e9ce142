#include <atomic>

#include "base/loaded_libraries.h"
#include "base/settings.h"
#include "base/transport_list.h"
#include "preload/guarded.h"
#include "preload/next_definition.h"
#include "preload/transfer_library.h"
#include "ucx/entry.h"
#include "ucx/releases.h"

// The functions of UCX's that the preloaded library stands in front of. All pass the call on.

namespace gangway::preload {
namespace {

using UcsStatus = std::int8_t;
constexpr UcsStatus kUnsupported = -22;

// Whether this thread last configured UCX for our own `net` route, which moves no GPU memory with
// it.
thread_local bool is_for_net_route = false;

std::atomic<decltype(&gangway_after_ucx_arm)> after_arm = nullptr;

void join_ucx() {
  if (is_for_net_route) return;
  static const auto entry = transfer_function<decltype(gangway_join_ucx)>("gangway_join_ucx");
  if (entry == nullptr) return;
  entry();
  after_arm = transfer_function<decltype(gangway_after_ucx_arm)>("gangway_after_ucx_arm");
}

// Null if the UCX that holds `in_libucp` has none of that name.
template <class Function>
Function* function_of(const void* in_libucp, const char* name) {
  return reinterpret_cast<Function*>(symbol_in(library_at(in_libucp), name));
}

// `gangway run` adds our name to UCX_TLS before it knows whether UCX will have our transport. The
// list may also have been set later, or without that command, as under the CDI device.
void correct_transport_list(void* config, const char* prefix, const void* in_libucp) {
  std::string listed = prefix == nullptr ? "" : environment(text("{}_UCX_TLS", prefix).c_str());
  if (listed.empty()) listed = environment("UCX_TLS");
  const auto version = function_of<const char*()>(in_libucp, "ucp_get_version_string");
  const auto modify =
      function_of<UcsStatus(void*, const char*, const char*)>(in_libucp, "ucp_config_modify");
  if (version == nullptr || modify == nullptr || is_switched_off()) return;
  const bool has_ours = offers_transfers() && ucx::find_release(version()) != nullptr;
  const auto corrected = has_ours ? ucx_tls_with_gangway(listed) : ucx_tls_without_gangway(listed);
  if (corrected) modify(config, "TLS", corrected->c_str());
}

// Before 1.22, UCX would warn that it has no use for this variable.
void hide_plugin_path(const void* in_libucp) {
  constexpr const char* kVariable = "UCX_PLUGIN_PATH";
  const auto get_version =
      function_of<void(unsigned*, unsigned*, unsigned*)>(in_libucp, "ucp_get_version");
  if (get_version == nullptr || !environment(kVariable).ends_with("/lib/gangway")) return;
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  get_version(&major, &minor, &patch);
  if (major == 1 && minor < 22) ::unsetenv(kVariable);
}

}  // namespace

// Before 1.22, UCX loads only the modules that it was built with.
extern "C" UcsStatus uct_query_components(void* components, unsigned* count) {
  return guarded([&, caller = __builtin_return_address(0)] {
    const auto real = reinterpret_cast<decltype(&uct_query_components)>(
        next_definition("uct_query_components", caller));
    if (real == nullptr) return kUnsupported;
    join_ucx();
    return real(components, count);
  });
}

extern "C" UcsStatus ucp_config_read(const char* prefix, const char* file, void** config) {
  return guarded([&, caller = __builtin_return_address(0)] {
    void* real = next_definition("ucp_config_read", caller);
    if (real == nullptr) return kUnsupported;
    const UcsStatus status =
        reinterpret_cast<decltype(&ucp_config_read)>(real)(prefix, file, config);
    is_for_net_route = library_at(caller).ends_with("/libgangway-ucx.so");
    if (status != 0 || is_for_net_route) return status;
    correct_transport_list(*config, prefix, real);
    hide_plugin_path(real);
    return status;
  });
}

extern "C" UcsStatus ucp_worker_arm(void* worker) {
  return guarded([&, caller = __builtin_return_address(0)] {
    // A process may have several copies of UCX, and a thread calls this in a loop from one place.
    thread_local const void* last_caller = nullptr;
    thread_local void* real = nullptr;
    if (caller != last_caller) real = next_definition("ucp_worker_arm", caller);
    last_caller = caller;
    if (real == nullptr) return kUnsupported;
    const UcsStatus status = reinterpret_cast<decltype(&ucp_worker_arm)>(real)(worker);
    if (const auto wait = after_arm.load()) wait();
    return status;
  });
}

}  // namespace gangway::preload
