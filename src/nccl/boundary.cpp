#include "nccl/boundary.h"

#include <cstdio>
#include <memory>
#include <mutex>
#include <set>

#include "base/bytes.h"
#include "base/fork.h"
#include "base/log.h"

namespace gangway::nccl {
namespace {

// Fixed in size, so that running out of memory can be reported too.
using Message = std::array<char, 8 * kKiB>;

// Guarded by the lock on forks, so that a child never finds it held.
Message latest;

ResultCode result_of(Code code) {
  switch (code) {
    case Code::kCuda: return kUnhandledCudaError;
    case Code::kSystem:
    case Code::kExhausted: return kSystemError;
    case Code::kInvalidArgument: return kInvalidArgument;
    case Code::kInvalidUsage: return kInvalidUsage;
    case Code::kRemote: return kRemoteError;
    case Code::kInProgress: return kInProgress;
    case Code::kInternal: break;
  }
  return kInternalError;
}

// Programs make these only to find out what is there, and go on without it.
bool only_asks(std::string_view call) {
  return call == "ncclCommQueryProperties" || call.starts_with("ncclParam") ||
         call.starts_with("ncclTeam") || call.starts_with("gangway");
}

// Once for each call and cause, since a program may repeat one in a loop.
bool is_first_to_show(const char* call, const Error& error) {
  if (error.shown || only_asks(call) || caller_shows_faults()) return false;
  struct Shown : std::set<std::pair<std::string, const Cause*>> {};
  const auto lock = hold_off_forks();
  return of_this_process<Shown>().emplace(call, error.cause).second;
}

}  // namespace

Code code_of(ResultCode result) {
  for (const Code code :
       {Code::kCuda, Code::kSystem, Code::kInvalidArgument, Code::kInvalidUsage, Code::kRemote}) {
    if (result_of(code) == result) return code;
  }
  return Code::kInternal;
}

void remember(const char* call, const char* preamble, const char* reason) noexcept {
  const auto lock = hold_off_forks();
  std::snprintf(latest.data(), latest.size(), "gangway: %s: %s%s", call, preamble, reason);
}

ResultCode report(const char* call, const Error& error) noexcept {
  if (error.code == Code::kInProgress) return kInProgress;
  try {
    const std::string reason = describe(error);
    remember(call, "", reason.c_str());
    log(is_first_to_show(call, error) ? Level::kNotice : Level::kError,
        text("{}: {}", call, reason));
  } catch (const std::exception&) {
    remember(call, "", error.detail.c_str());
  }
  return result_of(error.code);
}

ResultCode report_exception(const char* call, const std::exception& exception) noexcept {
  const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr;
  remember(call, "", out_of_memory ? "out of memory" : exception.what());
  return out_of_memory ? kSystemError : kInternalError;
}

const char* last_error() noexcept {
  // On the heap: a preloaded library's thread-local data comes out of every thread's stack.
  thread_local std::unique_ptr<Message> copy;
  if (!copy) copy.reset(new (std::nothrow) Message);
  if (!copy) return "gangway: out of memory";
  const auto lock = hold_off_forks();
  *copy = latest;
  return copy->data();
}

}  // namespace gangway::nccl
