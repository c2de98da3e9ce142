#include <cstdlib>
#include <map>
#include <mutex>

#include "base/bytes.h"
#include "nccl/boundary.h"
#include "nccl/handles.h"

// The program's buffers are never shown to peers, so any memory is as good as any other, and
// registering has no effect. NCCL answers the same way where it cannot use a registration.

namespace gangway::nccl {
namespace {

constexpr std::size_t kHostAlignment = 4 * kKiB;

struct Allocations {
  std::mutex mutex;
  std::map<void*, std::optional<cuda::Context>> owners;
};

// Never destroyed, since programs free memory in their own exit handlers.
Allocations& allocations() {
  static auto* const instance = new Allocations;
  return *instance;
}

Result<void*> allocate(const std::optional<cuda::Context>& gpu, std::size_t bytes) {
  if (gpu) {
    const cuda::SetupScope scope(gpu->handle);
    GW_ASSIGN(auto memory, cuda::allocate_device(bytes));
    return memory.release();
  }
  void* memory = nullptr;
  const int failure = ::posix_memalign(&memory, kHostAlignment, bytes);
  if (failure != 0) return fail_errno(text("allocating {} bytes", bytes), failure);
  return memory;
}

ResultCode register_nothing(const char* call, Comm comm, void** handle) {
  return guard(call, [&]() -> Status {
    GW_TRY(communicator_of(comm));
    GW_TRY(require(handle, "the pointer for the handle"));
    *handle = nullptr;
    return {};
  });
}

ResultCode deregister_nothing(const char* call, Comm comm) {
  return guard(call, [&] { return communicator_of(comm).map([](const auto&) {}); });
}

}  // namespace

extern "C" {

ResultCode ncclMemAlloc(void** out, std::size_t bytes) {
  return guard(__func__, [&]() -> Status {
    GW_TRY(require(out, "ptr"));
    *out = nullptr;
    if (bytes == 0) return {};
    GW_ASSIGN(const auto gpu, choose_gpu());
    GW_ASSIGN(*out, allocate(gpu, bytes));
    const std::lock_guard lock(allocations().mutex);
    allocations().owners[*out] = gpu;
    return {};
  });
}

ResultCode ncclMemFree(void* memory) {
  if (memory == nullptr) return kSuccess;
  return guard(__func__, [&]() -> Status {
    std::unique_lock lock(allocations().mutex);
    const auto entry = allocations().owners.extract(memory);
    lock.unlock();
    if (!entry) return fail(Code::kInvalidArgument, "ptr did not come from ncclMemAlloc");
    if (!entry.mapped()) {
      std::free(memory);
      return {};
    }
    const cuda::SetupScope scope(entry.mapped()->handle);
    return GW_CUDA(cuMemFree, static_cast<cuda::Address>(memory));
  });
}

ResultCode ncclCommRegister(Comm comm, void* /*buffer*/, std::size_t /*bytes*/, void** handle) {
  return register_nothing(__func__, comm, handle);
}

ResultCode ncclCommDeregister(Comm comm, void* /*handle*/) {
  return deregister_nothing(__func__, comm);
}

ResultCode ncclCommWindowRegister(Comm comm, void* /*buffer*/, std::size_t /*bytes*/, void** window,
                                  int /*flags*/) {
  return register_nothing(__func__, comm, window);
}

ResultCode ncclCommWindowDeregister(Comm comm, void* /*window*/) {
  return deregister_nothing(__func__, comm);
}
}

GW_NCCL_MEMORY_CALLS(GW_DEFINE_TWIN)

}  // namespace gangway::nccl
