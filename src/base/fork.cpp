#include "base/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <vector>

namespace gangway {
namespace {

struct Forks {
  std::recursive_mutex mutex;
  std::atomic<unsigned> generation = 1;
  std::vector<bool> closes;  // By descriptor.
};

Forks& forks();

void start_as_child() {
  Forks& state = forks();
  // The lock names the parent's thread, so this one could not undo it.
  std::construct_at(&state.mutex);
  ++state.generation;
  for (std::size_t number = 0; number < state.closes.size(); ++number) {
    if (state.closes[number]) ::close(static_cast<int>(number));
  }
  state.closes.clear();
}

Forks& forks() {
  static Forks* const instance = [] {
    ::pthread_atfork([] { forks().mutex.lock(); }, [] { forks().mutex.unlock(); }, start_as_child);
    return new Forks;
  }();
  return *instance;
}

}  // namespace

unsigned fork_generation() { return forks().generation; }

std::unique_lock<std::recursive_mutex> hold_off_forks() { return std::unique_lock(forks().mutex); }

void close_in_children(int descriptor) {
  std::vector<bool>& closes = forks().closes;
  if (static_cast<std::size_t>(descriptor) >= closes.size()) closes.resize(descriptor + 1);
  closes[descriptor] = true;
}

void stop_closing_in_children(int descriptor) { forks().closes[descriptor] = false; }

}  // namespace gangway
