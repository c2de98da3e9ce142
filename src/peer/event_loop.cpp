#include "peer/event_loop.h"

#include "base/fork.h"
#include "base/thread.h"
#include "peer/liveness.h"

namespace gangway {

Result<std::shared_ptr<EventLoop>> EventLoop::of_process() {
  struct Shared {
    std::mutex mutex;
    std::weak_ptr<EventLoop> loop;
  };
  auto& shared = of_this_process<Shared>();
  const std::lock_guard lock(shared.mutex);
  if (auto running = shared.loop.lock()) return running;

  GW_ASSIGN(auto wake_fd, WakeFd::create());
  auto loop = std::make_shared<EventLoop>(std::move(wake_fd));
  const auto started = std::make_shared<std::promise<Status>>();
  GW_ASSIGN(loop->thread_,
            start_thread("gangway-watch", [self = loop.get(), started] { self->run(*started); }));
  GW_TRY(started->get_future().get());
  shared.loop = loop;
  return loop;
}

EventLoop::~EventLoop() {
  stopping_ = true;
  wake_fd_.wake();
}

void EventLoop::add(Handler& handler) {
  const std::lock_guard lock(mutex_);
  handlers_.push_back(&handler);
  wake();
}

void EventLoop::remove(Handler& handler) {
  const std::lock_guard lock(mutex_);
  std::erase(handlers_, &handler);
  wake();  // A socket stays open while a poll holds it.
}

void EventLoop::run(std::promise<Status>& started) {
  const auto liveness = LivenessLock::start();
  if (liveness) liveness_ = &(*liveness)->memory();
  const bool exhausted = !liveness && liveness.error().code == Code::kExhausted;
  started.set_value(exhausted ? status_of(liveness) : Status());

  while (!stopping_) {
    // Memory that has run out may come back, and nothing else would notice a fault.
    const Status turned = catching([this]() -> Status {
      turn();
      return {};
    });
    if (!turned) std::this_thread::sleep_for(kTick);
  }
}

void EventLoop::turn() {
  std::vector<pollfd> watched{wake_fd_.watch()};
  std::unique_lock lock(mutex_);
  for (Handler* handler : handlers_) handler->list_descriptors(watched);
  lock.unlock();
  poll_until(watched, last_tick_ + kTick);
  pauses_.tick();
  if (watched.front().revents != 0) wake_fd_.clear();

  std::set<int> ready;
  for (const pollfd& polled : watched) {
    if (polled.revents != 0) ready.insert(polled.fd);
  }
  Clock::duration elapsed{};
  if (const Deadline now = Clock::now(); now >= last_tick_ + kTick) {
    elapsed = std::min<Clock::duration>(now - std::exchange(last_tick_, now), 4 * kTick);
  }
  lock.lock();
  for (Handler* handler : handlers_) handler->serve(ready, elapsed);
}

}  // namespace gangway
