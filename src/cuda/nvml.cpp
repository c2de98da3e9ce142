#include "cuda/nvml.h"

#include <dlfcn.h>

#include <optional>

namespace gangway::nvml {
namespace {

std::optional<Library> open_library() {
  void* handle = ::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return std::nullopt;
  Library calls;
  bool complete = true;
#define GW_RESOLVE(name, ...)                                                  \
  calls.name = reinterpret_cast<decltype(calls.name)>(::dlsym(handle, #name)); \
  complete &= calls.name != nullptr;
  GW_NVML_ENTRY_POINTS(GW_RESOLVE)
#undef GW_RESOLVE
  if (!complete || calls.nvmlInitWithFlags(0) != kSuccess) return std::nullopt;
  return calls;
}

}  // namespace

const Library* library() {
  static const std::optional<Library> opened = open_library();
  return opened ? &*opened : nullptr;
}

}  // namespace gangway::nvml
