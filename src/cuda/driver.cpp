#include "cuda/driver.h"

#include <dlfcn.h>

#include <atomic>

#include "base/resource_limits.h"
#include "base/standard_descriptors.h"

namespace gangway::cuda {
namespace {

Driver table;

using Lookup = ResultCode (*)(const char* name, void** function, int version, std::uint64_t flags,
                              int* found);

template <class Function>
Status resolve(Lookup lookup, const char* name, Function& function) {
  void* address = nullptr;
  int found = 0;
  if (lookup(name, &address, kApiVersion, 0, &found) != kSuccess || address == nullptr) {
    return fail(cause::kDriverTooOld, "libcuda.so.1 lacks {}", name);
  }
  function = reinterpret_cast<Function>(address);
  return {};
}

Status resolve_all(Lookup lookup) {
  Status status;
#define GW_RESOLVE(name, ...) status = status ? resolve(lookup, #name, table.name) : status;
  GW_CUDA_ENTRY_POINTS(GW_RESOLVE)
#undef GW_RESOLVE
  return status;
}

Status open_driver() {
  const StandardDescriptorGuard guard;
  // Never closed: the program may be using it too, and it cannot be unloaded safely.
  void* library = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail(cause::kNoGpu, "{}", ::dlerror());

  // Asked first because the toolkit's stub library answers nothing else.
  const auto init = reinterpret_cast<decltype(Driver::cuInit)>(::dlsym(library, "cuInit"));
  const ResultCode initialised = init == nullptr ? kErrorStubLibrary : init(0);
  if (initialised == kErrorNoDevice) return fail(cause::kNoGpu, "the driver sees no GPU");
  if (initialised == kErrorStubLibrary) return fail(cause::kNoGpu, "libcuda.so.1 is only a stub");

  const auto lookup = reinterpret_cast<Lookup>(::dlsym(library, "cuGetProcAddress_v2"));
  if (lookup == nullptr) return fail(cause::kDriverTooOld, "libcuda.so.1 predates CUDA 12");
  const Status resolved = resolve_all(lookup);
  return initialised == kSuccess ? resolved : check("cuInit", initialised);
}

}  // namespace

Status load_driver() {
  // Without descriptors the driver would seem to be absent, and that answer is kept.
  static std::atomic<bool> tried = false;
  if (!tried) GW_TRY(require_descriptors(2, "loading the driver"));
  static const Status loaded = open_driver();
  tried = true;
  return loaded;
}

const Driver& driver() { return table; }

Failure failure_of(const char* call, ResultCode result) {
  const char* name = nullptr;
  if (table.cuGetErrorName != nullptr) table.cuGetErrorName(result, &name);
  return fail(
      Error{.code = result == kErrorOutOfMemory ? Code::kExhausted : Code::kCuda,
            .detail = text("{}: {} ({})", call, name == nullptr ? "CUDA error" : name, result),
            .native = result});
}

}  // namespace gangway::cuda
