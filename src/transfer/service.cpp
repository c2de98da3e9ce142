#include "transfer/service.h"

#include <algorithm>

#include "base/thread.h"
#include "peer/liveness.h"

namespace gangway::transfer {
namespace {

constexpr auto kTick = std::chrono::milliseconds(100);
// Waking takes longer than a small transfer does, and transfers come in bursts.
constexpr auto kSpinTime = std::chrono::microseconds(500);
constexpr int kIdleTimePerNap = 16;
constexpr Clock::duration kLongestNap = std::chrono::milliseconds(1);

}  // namespace

Result<std::unique_ptr<Service>> Service::start(const Gpu& gpu) {
  GW_ASSIGN(auto copier, Copier::create(gpu));
  GW_ASSIGN(auto wake_fd, WakeFd::create());
  auto service = std::make_unique<Service>(gpu, std::move(copier), std::move(wake_fd));
  const auto started = std::make_shared<std::promise<Status>>();
  GW_ASSIGN(auto thread,
            start_thread("gangway-xfer", [self = service.get(), started] { self->run(*started); }));
  GW_TRY(started->get_future().get());
  thread.detach();
  return service;
}

void Service::add(std::shared_ptr<Handler> handler) {
  post([this, handler = std::move(handler)] { handlers_.push_back(handler); });
}

void Service::post(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    has_tasks_ = true;
  }
  wake();
}

Status Service::run_aside(std::function<void()> work) const {
  GW_ASSIGN(auto thread, start_thread("gangway-xlink", [this, work = std::move(work)] {
              const cuda::SetupScope scope(gpu_.context().handle);
              work();
            }));
  thread.detach();
  return {};
}

void Service::drop_aside(std::shared_ptr<void> resources) {
  to_drop_.push_back(std::move(resources));
  start_dropping();
}

// After a reset the same addresses may be the program's own, so nothing is given back any more.
void Service::start_dropping() {
  if (to_drop_.empty() || is_dropping_ || gpu_.was_reset()) return;
  std::ranges::move(std::exchange(to_drop_, {}), std::back_inserter(being_dropped_));
  is_dropping_ = true;
  const Status started = run_aside([this] {
    being_dropped_.clear();
    is_dropping_ = false;
  });
  if (!started) is_dropping_ = false;
}

void Service::run(std::promise<Status>& started) {
  const auto liveness = LivenessLock::start();
  if (!liveness && liveness.error().code == Code::kExhausted)
    return started.set_value(status_of(liveness));
  if (liveness) liveness_ = &(*liveness)->memory();
  started.set_value({});

  const cuda::SetupScope scope(gpu_.context().handle);
  while (true) {
    const Status turned = catching([&]() -> Status {
      turn();
      return {};
    });
    // Memory that has run out may come back.
    if (!turned) std::this_thread::sleep_for(kTick);
  }
}

void Service::turn() {
  watched_.clear();
  for (const auto& handler : handlers_) watched_.push_back(handler->watch());
  watched_.push_back(wakeup_.watch());
  const auto sleep = std::chrono::nanoseconds(time_to_sleep());
  const timespec timeout{0, sleep.count()};
  ::ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
  if (!wakeup_.is_armed() && sleep.count() > 0) last_busy_ = Clock::now();

  if (copier_.status() && gpu_.was_reset()) {
    copier_.give_up(fail(Code::kInvalidUsage, "the program has reset its GPU").value());
  }
  const bool is_tick = passed(next_tick_);
  if (is_tick) next_tick_ = after(kTick);
  bool moved = copier_.advance();
  auto polled = watched_.begin();
  for (const auto& handler : handlers_) moved |= serve(*handler, polled++->revents != 0, is_tick);
  handlers_.remove_if([](const auto& handler) { return handler->is_over(); });
  moved |= run_tasks();
  if (is_tick) start_dropping();

  if (moved) {
    last_busy_ = Clock::now();
    wakeup_.disarm();
  } else if (sleep.count() == 0) {
    std::this_thread::yield();
  }
}

// A turn lies between arming and sleeping, and finds the work that came just before.
Clock::duration Service::time_to_sleep() {
  const Deadline now = Clock::now();
  const Clock::duration idle = now - last_busy_;
  if (idle < kSpinTime) return {};
  if (!wakeup_.is_armed()) {
    wakeup_.arm();
    return {};
  }
  if (copier_.is_busy() || std::ranges::any_of(handlers_, &Handler::needs_polling)) {
    return std::min(idle / kIdleTimePerNap, kLongestNap);
  }
  return std::max(next_tick_ - now, Clock::duration());
}

bool Service::serve(Handler& handler, bool is_ready, bool is_tick) {
  try {
    if (is_tick) handler.tick();
    return handler.advance(is_ready);
  } catch (const std::bad_alloc&) {
    handler.close(fail(Code::kExhausted, "out of memory").value());
    return true;
  }
}

bool Service::run_tasks() {
  if (!has_tasks_) return false;
  std::unique_lock lock(mutex_);
  const auto tasks = std::exchange(tasks_, {});
  has_tasks_ = false;
  lock.unlock();
  for (const auto& task : tasks) task();
  return true;
}

}  // namespace gangway::transfer
