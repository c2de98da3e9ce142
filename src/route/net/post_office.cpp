#include "route/net/post_office.h"

#include <cstring>

#include "base/deadline.h"
#include "base/fork.h"
#include "base/thread.h"
#include "cause/catalogue.h"
#include "rendezvous/interfaces.h"
#include "route/net/loader.h"

namespace gangway::net {
namespace {

using std::chrono::microseconds;

struct Pace {
  microseconds spinning;
  int idle_time_per_nap;
  microseconds shortest_nap;
  microseconds longest_nap;
};

constexpr Pace kForGpu{microseconds(2000), 1000, microseconds(50), microseconds(2000)};
// Its calls do the work themselves, and leave the thread only what outlasts them.
constexpr Pace kForCpu{microseconds(0), 8, microseconds(1000), microseconds(20'000)};
constexpr microseconds kTimeToLetGo(20'000);

struct PostOffices {
  std::mutex mutex;
  std::map<Device, std::weak_ptr<PostOffice>> open;
};

}  // namespace

Result<std::shared_ptr<PostOffice>> PostOffice::on(const Device& device) {
  auto& offices = of_this_process<PostOffices>();
  const std::lock_guard lock(offices.mutex);
  if (auto office = offices.open[device].lock()) return office;

  GW_ASSIGN(const OpenTransport open, load_module());
  GW_ASSIGN(const auto allowed, allowed_ports());
  const std::string ports = allowed ? text("{}-{}", allowed->first, allowed->last) : "";
  auto office = std::make_shared<PostOffice>();
  Transport* transport = nullptr;
  Outcome failure = nullptr;
  const std::set<int> listeners = Gate::listeners();
  // On one of our threads, so that UCX's own inherits its mask of signals.
  GW_TRY(start_thread("gangway-net", [&] {
    failure =
        open({device.name.c_str(), device.rdma, device.ipv6, ports.c_str(), deliver, office.get()},
             &transport);
  }));
  if (failure != nullptr) return fail(cause::kUcxFailed, "opening {}: {}", device.name, failure);
  office->transport_.reset(transport);
  if (!device.rdma) GW_TRY(office->gate_.guard(listeners, transport->address()));
  GW_ASSIGN(office->thread_, start_thread("gangway-net", [self = office.get()] { self->run(); }));
  offices.open[device] = office;
  return office;
}

PostOffice::~PostOffice() { stopping_ = true; }

std::string PostOffice::address() const {
  const auto bytes = transport_->address();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void PostOffice::add(Conduit& conduit, bool for_gpu) {
  const std::lock_guard lock(mutex_);
  conduits_[conduit.secret()] = &conduit;
  on_gpu_ += for_gpu ? 1 : 0;
}

bool PostOffice::remove(Conduit& conduit, bool for_gpu) {
  const std::lock_guard lock(mutex_);
  conduits_.erase(conduit.secret());
  on_gpu_ -= for_gpu ? 1 : 0;
  conduit.disconnect(*transport_);
  for (const Deadline end = after(kTimeToLetGo); !conduit.is_idle() && !passed(end);)
    advance_locked();
  return conduit.is_idle();
}

bool PostOffice::advance() {
  const std::lock_guard lock(mutex_);
  return advance_locked();
}

bool PostOffice::advance_locked() {
  const auto advance_conduits = [&] {
    bool moved = false;
    for (const auto& [secret, conduit] : conduits_) moved |= conduit->advance(*transport_);
    return moved;
  };
  const bool moved = advance_conduits();
  if (!transport_->progress()) return moved;
  advance_conduits();
  return true;
}

bool PostOffice::is_sending() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(conduits_,
                             [](const auto& entry) { return entry.second->is_sending(); });
}

// Whatever does not carry a conduit's secret is dropped.
void PostOffice::deliver(void* self, std::span<const std::byte> header, const Body& body) {
  auto& office = *static_cast<PostOffice*>(self);
  Envelope envelope;
  if (header.size() != sizeof envelope) return;
  std::memcpy(&envelope, header.data(), sizeof envelope);
  const auto found = office.conduits_.find(envelope.secret);
  if (found != office.conduits_.end()) found->second->receive(*office.transport_, envelope, body);
}

void PostOffice::run() {
  for (Deadline last_move = Clock::now(); !stopping_;) {
    std::unique_lock lock(mutex_, std::try_to_lock);
    const bool moved = lock && advance_locked();
    lock = {};
    if (moved) last_move = Clock::now();
    const auto idle = std::chrono::duration_cast<microseconds>(Clock::now() - last_move);
    const Pace& pace = on_gpu_ > 0 ? kForGpu : kForCpu;
    if (moved || idle < pace.spinning) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(
          std::clamp(idle / pace.idle_time_per_nap, pace.shortest_nap, pace.longest_nap));
    }
  }
}

}  // namespace gangway::net
