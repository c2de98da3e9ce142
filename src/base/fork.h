#pragma once

#include <atomic>
#include <mutex>

// A forked child, such as a data loader, has its parent's memory and none of its threads. It must
// neither keep the parent's connections open nor use anything that those threads looked after.

namespace gangway {

// Never 0, and one more in a child than in its parent.
unsigned fork_generation();

// No thread's fork() goes ahead while this is held.
std::unique_lock<std::recursive_mutex> hold_off_forks();

// Call these two with the lock of hold_off_forks() held.
void close_in_children(int descriptor);
void stop_closing_in_children(int descriptor);

// One T for each process: a child starts with a fresh one. None is ever destroyed, since at exit
// CUDA may be gone already and other threads may still be calling.
template <class T>
T& of_this_process() {
  struct Instance {
    unsigned generation;
    Instance* inherited;  // Keeps it reachable, for leak checkers.
    T value{};
  };
  static std::atomic<Instance*> latest = nullptr;
  const auto is_own = [](const Instance* instance) {
    return instance != nullptr && instance->generation == fork_generation();
  };
  if (Instance* instance = latest; is_own(instance)) return instance->value;
  const auto lock = hold_off_forks();
  if (!is_own(latest)) latest = new Instance{fork_generation(), latest};
  return latest.load()->value;
}

}  // namespace gangway
