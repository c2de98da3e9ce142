#include <dlfcn.h>

#include "base/loaded_libraries.h"
#include "base/settings.h"
#include "base/transport_list.h"
#include "preload/guarded.h"
#include "preload/next_definition.h"
#include "preload/transfer_library.h"
#include "ucx/entry.h"

// Two functions of UCX's that the preloaded library stands in front of. Both pass the call on.

namespace gangway::preload {
namespace {

using UcsStatus = std::int8_t;
constexpr UcsStatus kUnsupported = -22;

// Whether this thread last configured UCX for our own `net` route, which moves no GPU memory with
// it.
thread_local bool is_for_net_route = false;

void join_ucx() {
  static const auto entry = transfer_function<decltype(gangway_join_ucx)>("gangway_join_ucx");
  if (entry != nullptr && !is_for_net_route) entry();
}

// For a list that was set after `gangway run` had started, or without it, as under the CDI device.
void allow_our_transport(void* config, const char* prefix, const void* in_libucp) {
  std::string listed = prefix == nullptr ? "" : environment(text("{}_UCX_TLS", prefix).c_str());
  if (listed.empty()) listed = environment("UCX_TLS");
  const auto extended = ucx_tls_with_gangway(listed);
  if (!extended || is_switched_off()) return;
  using Modify = UcsStatus (*)(void*, const char*, const char*);
  void* libucp = ::dlopen(library_at(in_libucp).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (libucp == nullptr) return;
  if (const auto modify = reinterpret_cast<Modify>(::dlsym(libucp, "ucp_config_modify"))) {
    modify(config, "TLS", extended->c_str());
  }
  ::dlclose(libucp);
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
    if (status == 0 && !is_for_net_route) allow_our_transport(*config, prefix, real);
    return status;
  });
}

}  // namespace gangway::preload
