#include "base/launcher_notify.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/transport_list.h"
#include "preload/guarded.h"
#include "preload/next_definition.h"

namespace gangway::preload {

constexpr int kNotSupported = -1;

// Does what `gangway run` does, for a program that has only the preload, as under the CDI device.
extern "C" int ucc_lib_config_read(const char* prefix, const char* file, void** config) {
  return guarded([&, caller = __builtin_return_address(0)]() -> int {
    const auto real = reinterpret_cast<decltype(&ucc_lib_config_read)>(
        next_definition("ucc_lib_config_read", caller));
    if (real == nullptr) return kNotSupported;
    if (!is_switched_off()) {
      const Status chosen = keep_ucc_off_cuda();
      if (!chosen && environment(kLauncherVariable).empty())
        log(Level::kNotice, describe(chosen.error()));
    }
    return real(prefix, file, config);
  });
}

}  // namespace gangway::preload
