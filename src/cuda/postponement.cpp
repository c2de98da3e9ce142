#include "cuda/postponement.h"

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/fork.h"
#include "cuda/context.h"

namespace gangway::cuda {
namespace {

thread_local bool postponing = false;

// By id, since after a reset the same addresses may be the program's own.
struct Arrears {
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

Postponement::Postponement(bool wanted) : outer_(std::exchange(postponing, wanted)) {}

Postponement::~Postponement() { postponing = outer_; }

bool Postponement::is_in_force() { return postponing; }

void give_back(const std::function<void()>& release) noexcept {
  try {
    const auto id = postponing ? current_context_id() : std::nullopt;
    if (!id) return release();
    auto& arrears = of_this_process<Arrears>();
    const std::lock_guard lock(arrears.mutex);
    arrears.by_context[*id].push_back(release);
  } catch (const std::bad_alloc&) {
    return;  // Better lost than waited for.
  }
}

void catch_up() {
  const auto id = postponing ? std::nullopt : current_context_id();
  if (!id) return;
  auto& arrears = of_this_process<Arrears>();
  std::unique_lock lock(arrears.mutex);
  const auto due = arrears.by_context.extract(*id);
  lock.unlock();
  if (!due) return;
  for (const auto& release : due.mapped()) release();
}

}  // namespace gangway::cuda
