#include "nccl/handles.h"

#include <map>
#include <mutex>

namespace gangway::nccl {
namespace {

struct Table {
  std::mutex mutex;
  std::uintptr_t next = 0x6777'0000'0000;
  std::map<Comm, std::shared_ptr<Communicator>> entries;
};

// Never destroyed: at exit CUDA may be gone already, and other threads may still be calling.
Table& table() {
  static auto* const instance = new Table;
  return *instance;
}

Failure unknown(Comm handle) {
  if (handle == nullptr) return fail(Code::kInvalidArgument, "comm is null");
  return fail(Code::kInvalidArgument, "comm {} was destroyed, or was not made by gangway",
              static_cast<const void*>(handle));
}

}  // namespace

Comm reserve_handle() {
  const std::lock_guard lock(table().mutex);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the ABI says that a handle is a pointer.
  auto* const handle = reinterpret_cast<Comm>(table().next += alignof(std::max_align_t));
  table().entries[handle] = nullptr;
  return handle;
}

void fill_handle(Comm handle, std::shared_ptr<Communicator> communicator) {
  const std::lock_guard lock(table().mutex);
  const auto entry = table().entries.find(handle);
  if (entry != table().entries.end()) entry->second = std::move(communicator);
}

Result<std::shared_ptr<Communicator>> communicator_of(Comm handle) {
  const std::lock_guard lock(table().mutex);
  const auto entry = table().entries.find(handle);
  if (entry == table().entries.end()) return unknown(handle);
  if (!entry->second) {
    return fail(Code::kInvalidUsage, "comm's init has failed, or waits for ncclGroupEnd");
  }
  return entry->second;
}

Result<std::shared_ptr<Communicator>> release_handle(Comm handle) {
  const std::lock_guard lock(table().mutex);
  auto entry = table().entries.extract(handle);
  if (!entry) return unknown(handle);
  return std::move(entry.mapped());
}

}  // namespace gangway::nccl
