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
// Its calls do the work themselves. The thread acknowledges what arrives between them.
constexpr Pace kForCpu{microseconds(0), 32, microseconds(1000), microseconds(5000)};
constexpr microseconds kTimeToLetGo(20'000);

struct PostOffices {
  std::mutex mutex;
  std::map<Device, std::weak_ptr<PostOffice>> open;
};

// A child inherits both, and never ends the transports that it was forked with.
std::atomic<int> open_transports = 0;
std::atomic<unsigned> generation_of_transports = 0;

// UCX ends the process if it cannot start its thread, or make that thread's descriptors.
Status require_room_for_ucx() {
  GW_TRY(require_descriptors(16, "starting UCX"));
  GW_TRY(require_address_space(thread_stack_bytes() + 32 * kMiB, "starting UCX"));
  return status_of(start_thread("gangway-net", [] {}));
}

}  // namespace

Status PostOffice::require_not_forked() {
  if (open_transports == 0 || generation_of_transports == fork_generation()) return {};
  return fail(cause::kUcxForked, "its parent had a communicator on net at the fork");
}

Result<std::shared_ptr<PostOffice>> PostOffice::on(const Device& device) {
  auto& offices = of_this_process<PostOffices>();
  const std::lock_guard lock(offices.mutex);
  auto office = offices.open[device].lock();
  if (office && office->with_gate(std::mem_fn(&Gate::is_intact))) return office;

  office = std::make_shared<PostOffice>();
  GW_TRY(office->open(device));
  GW_ASSIGN(office->thread_, start_thread("gangway-net", [self = office.get()] { self->run(); }));
  offices.open[device] = office;
  return office;
}

PostOffice::PostOffice() {
  generation_of_transports = fork_generation();
  ++open_transports;
}

PostOffice::~PostOffice() {
  stopping_ = true;
  thread_ = {};
  if (transport_) endpoints_.close_untaken(*transport_);
  transport_.reset();
  --open_transports;
}

Status PostOffice::open(const Device& device) {
  GW_ASSIGN(const OpenTransport open_transport, load_module());
  GW_ASSIGN(const auto allowed, allowed_ports());
  const std::string ports = allowed ? text("{}-{}", allowed->first, allowed->last) : "";
  const std::set<int> listeners = Gate::listeners();
  const auto start_ucx = [&]() -> Status {
    GW_TRY(require_room_for_ucx());
    Transport* transport = nullptr;
    const Outcome failure = open_transport(
        {device.name.c_str(), device.rdma, device.ipv6, ports.c_str(), deliver, this}, &transport);
    transport_.reset(transport);
    if (failure == nullptr) return {};
    return fail(cause::kUcxFailed, "opening {}: {}", device.name, failure);
  };
  Status started;
  // On one of our threads, so that UCX's own inherits its mask of signals.
  GW_TRY(start_thread("gangway-net", [&] { started = catching(start_ucx); }));
  GW_TRY(std::move(started));
  return device.rdma ? Status() : gate_.guard(listeners, transport_->address());
}

std::string PostOffice::address() const {
  const auto bytes = transport_->address();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Status PostOffice::add(Conduit& conduit, bool for_gpu) {
  const std::lock_guard lock(mutex_);
  conduits_[conduit.secret()] = &conduit;
  on_gpu_ += for_gpu ? 1 : 0;
  return conduit.register_boxes(*transport_);
}

bool PostOffice::remove(Conduit& conduit, bool for_gpu) {
  const std::lock_guard lock(mutex_);
  conduits_.erase(conduit.secret());
  on_gpu_ -= for_gpu ? 1 : 0;
  conduit.disconnect(*transport_);
  for (const Deadline end = after(kTimeToLetGo); !conduit.is_idle() && !passed(end);)
    advance_locked();
  if (!conduit.is_idle()) return false;
  conduit.deregister_boxes(*transport_);
  return true;
}

std::uint64_t PostOffice::number_link(const std::string& peer_address) {
  const std::lock_guard lock(mutex_);
  return endpoints_.next_number(peer_address);
}

Status PostOffice::connect(Conduit& conduit, const std::string& address, std::uint64_t link_number,
                           const Secret& peers) {
  const std::lock_guard lock(mutex_);
  GW_ASSIGN(auto endpoint, endpoints_.take(*transport_, address, link_number));
  conduit.connect(std::move(endpoint), peers);
  return {};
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
