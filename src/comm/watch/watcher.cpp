#include "comm/watch/watcher.h"

#include "base/fork.h"
#include "base/thread.h"
#include "comm/watch/pulse.h"

namespace gangway {

Result<std::shared_ptr<Watcher>> Watcher::of_process() {
  struct Shared {
    std::mutex mutex;
    std::weak_ptr<Watcher> watcher;
  };
  auto& shared = of_this_process<Shared>();
  const std::lock_guard lock(shared.mutex);
  if (auto running = shared.watcher.lock()) return running;

  GW_ASSIGN(auto bell, Bell::create());
  auto watcher = std::make_shared<Watcher>(std::move(bell));
  const auto started = std::make_shared<std::promise<Status>>();
  GW_ASSIGN(watcher->thread_, start_thread("gangway-watch", [self = watcher.get(), started] {
              self->run(*started);
            }));
  GW_TRY(started->get_future().get());
  shared.watcher = watcher;
  return watcher;
}

Watcher::~Watcher() {
  stopping_ = true;
  bell_.ring();
}

void Watcher::add(Ward& ward) {
  const std::lock_guard lock(mutex_);
  wards_.push_back(&ward);
  wake();
}

void Watcher::remove(Ward& ward) {
  const std::lock_guard lock(mutex_);
  std::erase(wards_, &ward);
  wake();  // A socket stays open while a poll holds it.
}

void Watcher::run(std::promise<Status>& started) {
  const auto pulse = Pulse::start();
  if (pulse) pulse_ = &(*pulse)->memory();
  const bool exhausted = !pulse && pulse.error().code == Code::kExhausted;
  started.set_value(exhausted ? status_of(pulse) : Status());

  std::vector<pollfd> watched;
  for (Deadline last_tick = Clock::now(); !stopping_;) {
    watched = {bell_.watch()};
    std::unique_lock lock(mutex_);
    for (Ward* ward : wards_) ward->list_descriptors(watched);
    lock.unlock();
    poll_until(watched, last_tick + kTick);
    if (watched.front().revents != 0) bell_.silence();

    std::set<int> ready;
    for (const pollfd& polled : watched) {
      if (polled.revents != 0) ready.insert(polled.fd);
    }
    Clock::duration elapsed{};
    if (const Deadline now = Clock::now(); now >= last_tick + kTick) {
      elapsed = std::min<Clock::duration>(now - std::exchange(last_tick, now), 4 * kTick);
    }
    lock.lock();
    for (Ward* ward : wards_) ward->serve(ready, elapsed);
  }
}

}  // namespace gangway
