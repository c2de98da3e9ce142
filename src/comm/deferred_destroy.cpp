#include "comm/deferred_destroy.h"

#include <set>

#include "base/fork.h"
#include "base/log.h"

namespace gangway {
namespace {

struct Register {
  std::mutex mutex;
  std::set<const Assembly*> all;
  std::list<std::unique_ptr<Assembly>> waiting;
};

// One whose context is lost will never run again.
bool is_idle(const Assembly* assembly) {
  if (assembly->gpu && assembly->gpu->was_reset()) return true;
  return assembly->executor->finishes_by(Clock::now()).value_or(true);
}

}  // namespace

void register_resources(const Assembly& assembly) {
  auto& known = of_this_process<Register>();
  const std::lock_guard lock(known.mutex);
  known.all.insert(&assembly);
}

bool any_is_busy() {
  auto& known = of_this_process<Register>();
  const std::lock_guard lock(known.mutex);
  return !std::ranges::all_of(known.all, is_idle);
}

void destroy_when_idle(std::unique_ptr<Assembly> assembly, bool in_a_hurry) {
  assembly->disconnect();
  // After an abort our kernels end at once, but the program's own may be ahead of them.
  assembly->executor->finishes_by(after(std::chrono::milliseconds(300)));

  std::list<std::unique_ptr<Assembly>> due;  // Dropped after the lock.
  auto& known = of_this_process<Register>();
  const std::lock_guard lock(known.mutex);
  const bool on_gpu = assembly->gpu.has_value();
  known.waiting.push_back(std::move(assembly));
  if (on_gpu && in_a_hurry && !std::ranges::all_of(known.all, is_idle)) {
    return log(Level::kInfo,
               "a communicator's memory is kept until the next one ends, as the GPU is busy");
  }
  known.waiting.remove_if([&](std::unique_ptr<Assembly>& waiting) {
    if (!is_idle(waiting.get())) return false;
    known.all.erase(waiting.get());
    due.push_back(std::move(waiting));
    return true;
  });
}

}  // namespace gangway
