#include "cuda/handles.h"

#include <cstring>
#include <thread>

#include "base/interruption.h"

namespace gangway::cuda {
namespace {

template <class Query>
Result<bool> poll_work(const char* call, Query query, Deadline deadline) {
  // Work that is left running keeps its memory, so even an abort gives it a moment.
  const Deadline soon = after(std::chrono::milliseconds(200));
  ResultCode result = query();
  for (; result == kErrorNotReady; result = query()) {
    if (passed(deadline) || (passed(soon) && !check_interruption())) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  GW_TRY(check(call, result));
  return true;
}

}  // namespace

Result<Stream> create_stream() {
  constexpr int kBeyondHighestPriority = -1000;  // The driver clamps it.
  StreamHandle stream = nullptr;
  GW_TRY(GW_CUDA(cuStreamCreateWithPriority, &stream, kStreamNonBlocking, kBeyondHighestPriority));
  return Stream(stream);
}

Result<Event> create_event() {
  EventHandle event = nullptr;
  GW_TRY(GW_CUDA(cuEventCreate, &event, kEventDisableTiming));
  return Event(event);
}

Result<DeviceMemory> allocate_device(std::size_t bytes) {
  Address address = nullptr;
  GW_TRY(GW_CUDA(cuMemAlloc, &address, bytes));
  return DeviceMemory(address);
}

Result<PinnedMemory> allocate_pinned(std::size_t bytes) {
  std::byte* address = nullptr;
  GW_TRY(GW_CUDA(cuMemHostAlloc, &address, bytes, kHostPortableAndMapped));
  std::memset(address, 0, bytes);
  return PinnedMemory(address);
}

Status finish(StreamHandle stream) {
  if (!DeferFrees::is_in_force()) return GW_CUDA(cuStreamSynchronize, stream);
  while (true) {
    GW_ASSIGN(const bool finished, finishes_by(stream, after(std::chrono::milliseconds(10))));
    if (finished) return {};
    GW_TRY(check_interruption());
  }
}

Status zero(Address address, std::size_t bytes, StreamHandle stream) {
  GW_TRY(GW_CUDA(cuMemsetD8Async, address, 0, bytes, stream));
  return finish(stream);
}

Result<bool> finishes_by(StreamHandle stream, Deadline deadline) {
  return poll_work(
      "cuStreamQuery", [&] { return driver().cuStreamQuery(stream); }, deadline);
}

Result<bool> finishes_by(EventHandle event, Deadline deadline) {
  return poll_work(
      "cuEventQuery", [&] { return driver().cuEventQuery(event); }, deadline);
}

}  // namespace gangway::cuda
