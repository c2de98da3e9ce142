#include "cuda/defer_frees.h"

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/fork.h"
#include "cuda/context.h"

namespace gangway::cuda {
namespace {

thread_local bool deferring = false;

// By id, since after a reset the same addresses may be the program's own.
struct DeferredFrees {
  std::mutex mutex;
  std::map<ContextId, std::vector<std::function<void()>>> by_context;
};

std::optional<ContextId> current_context_id() {
  ContextHandle context = nullptr;
  if (driver().cuCtxGetCurrent(&context) != kSuccess || context == nullptr) return std::nullopt;
  const Result<ContextId> id = id_of(context);
  return id ? std::optional(*id) : std::nullopt;
}

}  // namespace

DeferFrees::DeferFrees(bool wanted) : outer_(std::exchange(deferring, wanted)) {}

DeferFrees::~DeferFrees() { deferring = outer_; }

bool DeferFrees::is_in_force() { return deferring; }

void release(const std::function<void()>& free_call) noexcept {
  try {
    const auto id = deferring ? current_context_id() : std::nullopt;
    if (!id) return free_call();
    auto& deferred = of_this_process<DeferredFrees>();
    const std::lock_guard lock(deferred.mutex);
    deferred.by_context[*id].push_back(free_call);
  } catch (const std::bad_alloc&) {
    return;  // Better lost than waited for.
  }
}

void flush_deferred() {
  const auto id = deferring ? std::nullopt : current_context_id();
  if (!id) return;
  auto& deferred = of_this_process<DeferredFrees>();
  std::unique_lock lock(deferred.mutex);
  const auto due = deferred.by_context.extract(*id);
  lock.unlock();
  if (!due) return;
  for (const auto& free_call : due.mapped()) free_call();
}

}  // namespace gangway::cuda
