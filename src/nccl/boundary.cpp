#include "nccl/boundary.h"

#include <cstdio>
#include <memory>
#include <mutex>

#include "base/bytes.h"
#include "base/log.h"

namespace gangway::nccl {
namespace {

// Fixed in size, so that running out of memory can be reported too.
using Message = std::array<char, 8 * kKiB>;

std::mutex latest_mutex;
Message latest;

void remember(const char* call, const char* reason) {
  const std::lock_guard lock(latest_mutex);
  std::snprintf(latest.data(), latest.size(), "gangway: %s: %s", call, reason);
}

ResultCode result_of(Code code) {
  switch (code) {
    case Code::kCuda: return kUnhandledCudaError;
    case Code::kSystem:
    case Code::kExhausted: return kSystemError;
    case Code::kInvalidArgument: return kInvalidArgument;
    case Code::kInvalidUsage: return kInvalidUsage;
    case Code::kRemote: return kRemoteError;
    case Code::kInternal: break;
  }
  return kInternalError;
}

}  // namespace

ResultCode report(const char* call, const Error& error) noexcept {
  try {
    const std::string reason = describe(error);
    remember(call, reason.c_str());
    log(Level::kError, text("{}: {}", call, reason));
  } catch (const std::exception&) {
    remember(call, error.detail.c_str());
  }
  return result_of(error.code);
}

ResultCode report_exception(const char* call, const std::exception& exception) noexcept {
  const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr;
  remember(call, out_of_memory ? "out of memory" : exception.what());
  return out_of_memory ? kSystemError : kInternalError;
}

const char* last_error() noexcept {
  // On the heap: a preloaded library's thread-local data comes out of every thread's stack.
  thread_local std::unique_ptr<Message> copy;
  if (!copy) copy.reset(new (std::nothrow) Message);
  if (!copy) return "gangway: out of memory";
  const std::lock_guard lock(latest_mutex);
  *copy = latest;
  return copy->data();
}

}  // namespace gangway::nccl
