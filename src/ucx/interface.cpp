#include "ucx/interface.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/launcher_notify.h"
#include "ucx/burst.h"
#include "ucx/endpoint.h"
#include "ucx/status.h"

namespace gangway::ucx {
namespace {

using transfer::Direction;
using transfer::Origin;

class Interface : public IfaceAbi, Immovable {
 public:
  Interface(const Library& library, const uct_iface_params_t& parameters, WakeFd wake_fd)
      : IfaceAbi(),
        library_(library),
        wakeup_(std::make_shared<transfer::Wakeup>(std::move(wake_fd))) {
    if ((parameters.field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) != 0)
      on_error_ = parameters.err_handler;
    if ((parameters.field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG) != 0)
      error_argument_ = parameters.err_handler_arg;
  }
  ~Interface() { library_.remove_progress(worker, &progress_id_); }

  Endpoint& add_endpoint(const Origin& peer) {
    const auto endpoint = std::make_shared<Endpoint>(this, peer, wakeup_);
    return *endpoints_.emplace(endpoint.get(), endpoint).first->second;
  }

  void remove_endpoint(Endpoint& endpoint) {
    endpoint.close();
    endpoints_.erase(&endpoint);
  }

  // Before an idle endpoint gets work. Progress is on from the first, whatever UCP has enabled,
  // since it enables that only for the lanes of protocols that it has chosen.
  void activate(Endpoint& endpoint) {
    if (progress_id_ == UCS_CALLBACKQ_ID_NULL) {
      const auto callback = [](void* self) { return static_cast<Interface*>(self)->progress(); };
      library_.add_progress(worker, callback, this, 0, &progress_id_);
    }
    const std::shared_ptr<Endpoint>& held = endpoints_.at(&endpoint);
    if (std::ranges::count(active_, held) == 0) active_.push_back(held);
  }

  unsigned progress() noexcept {
    unsigned count = 0;
    guarded([&] {
      // A completion may add to the list, or destroy its endpoint.
      // NOLINTNEXTLINE(modernize-loop-convert)
      for (std::size_t index = 0; index < active_.size(); ++index) {
        Endpoint& endpoint = *active_[index];
        count += endpoint.progress();
        const ucs_status_t error = endpoint.take_connection_error();
        if (error != UCS_OK && on_error_ != nullptr) on_error_(error_argument_, &endpoint, error);
      }
      std::erase_if(active_, [](const auto& endpoint) { return endpoint->is_idle(); });
      return UCS_OK;
    });
    return count;
  }

  ucs_status_t flush() {
    for (const auto& endpoint : active_) endpoint->end_burst();
    return std::ranges::all_of(active_, &Endpoint::is_idle) ? UCS_OK : UCS_INPROGRESS;
  }

  void fence() {
    for (const auto& endpoint : active_) endpoint->fence();
  }

  int event_fd() const { return wakeup_->watch().fd; }

  Burst& burst() { return burst_; }

  ucs_status_t arm() {
    burst_.note_arm();
    wakeup_->arm();
    return std::ranges::any_of(active_, &Endpoint::has_result) ? UCS_ERR_BUSY : UCS_OK;
  }

 private:
  const Library& library_;
  const std::shared_ptr<transfer::Wakeup> wakeup_;
  Burst burst_;
  uct_error_handler_t on_error_ = nullptr;
  void* error_argument_ = nullptr;
  uct_worker_cb_id_t progress_id_ = UCS_CALLBACKQ_ID_NULL;
  std::map<const Endpoint*, std::shared_ptr<Endpoint>> endpoints_;
  std::vector<std::shared_ptr<Endpoint>> active_;
};

Interface& interface_of(uct_iface_h iface) { return *static_cast<Interface*>(iface); }
Endpoint& endpoint_of(uct_ep_h endpoint) { return *static_cast<Endpoint*>(endpoint); }

Origin origin_at(const void* address) {
  Origin origin;
  std::memcpy(&origin, address, sizeof origin);
  return origin;
}

std::optional<Origin> origin_in(const PeerAddress* peer) {
  if ((peer->field_mask & PeerAddress::kHasIfaceAddress) == 0 || peer->iface_address == nullptr)
    return std::nullopt;
  return origin_at(peer->iface_address);
}

int is_reachable(uct_iface_h /*iface*/, const PeerAddress* peer) {
  const auto origin = origin_in(peer);
  return origin && Origin::own().may_be_a_neighbour_of(*origin) ? 1 : 0;
}

int is_connected(uct_ep_h endpoint, const PeerAddress* peer) {
  return origin_in(peer) == endpoint_of(endpoint).peer() ? 1 : 0;
}

ucs_status_t query(uct_iface_h /*iface*/, uct_iface_attr_t* attributes) {
  *attributes = {};
  attributes->cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_PENDING |
                          UCT_IFACE_FLAG_GET_ZCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                          UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
  attributes->cap.event_flags =
      UCT_IFACE_FLAG_EVENT_SEND_COMP | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;
  const auto allow_any_size = [](auto& limits) {
    limits.max_zcopy = SIZE_MAX;
    limits.opt_zcopy_align = limits.align_mtu = limits.max_iov = 1;
  };
  allow_any_size(attributes->cap.get);
  allow_any_size(attributes->cap.put);
  attributes->iface_addr_len = sizeof(Origin);
  // These are a bid and not a measurement. UCP splits each operation among all lanes that claim
  // more than a quarter of the best one's speed, and cuda_ipc takes microseconds for each part.
  attributes->bandwidth.dedicated = 4e12;
  attributes->latency.c = attributes->overhead = 1e-7;
  attributes->max_num_eps = SIZE_MAX;
  attributes->dev_num_paths = 1;
  // ctl_device, from 1.22 on. In older releases this is padding.
  constexpr std::size_t kControlDevice =
      offsetof(uct_iface_attr_t, dev_num_paths) + sizeof(unsigned);
  static_assert(kControlDevice < sizeof *attributes);
  reinterpret_cast<ucs_sys_device_t*>(attributes)[kControlDevice] = UCS_SYS_DEVICE_ID_UNKNOWN;
  return UCS_OK;
}

template <Direction kDirection>
ucs_status_t post(uct_ep_h handle, const uct_iov_t* local, std::size_t count, std::uint64_t remote,
                  uct_rkey_t key, uct_completion_t* completion) {
  if (count > 1) return UCS_ERR_INVALID_PARAM;
  if (count == 0 || local->length * local->count == 0) return UCS_OK;
  return guarded([&] {
    Endpoint& endpoint = endpoint_of(handle);
    Interface& interface = interface_of(handle->iface);
    interface.burst().note_post();
    if (endpoint.is_idle()) interface.activate(endpoint);
    endpoint.post(kDirection, *local, remote, *std::bit_cast<RemoteKey*>(key), completion);
    return UCS_INPROGRESS;
  });
}

void add_endpoint_operations(uct_iface_ops_t& table) {
  table.ep_create = [](const uct_ep_params_t* parameters, uct_ep_h* endpoint) {
    if ((parameters->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR) == 0) return UCS_ERR_INVALID_PARAM;
    return guarded([&] {
      *endpoint = &interface_of(parameters->iface).add_endpoint(origin_at(parameters->iface_addr));
      return UCS_OK;
    });
  };
  table.ep_destroy = [](uct_ep_h endpoint) {
    interface_of(endpoint->iface).remove_endpoint(endpoint_of(endpoint));
  };
  table.ep_get_zcopy = post<Direction::kRead>;
  table.ep_put_zcopy = post<Direction::kWrite>;
  table.ep_flush = [](uct_ep_h endpoint, unsigned flags, uct_completion_t* completion) {
    return guarded([&] {
      return endpoint_of(endpoint).flush((flags & UCT_FLUSH_FLAG_CANCEL) != 0, completion);
    });
  };
  table.ep_fence = [](uct_ep_h endpoint, unsigned /*flags*/) {
    endpoint_of(endpoint).fence();
    return UCS_OK;
  };
  // There is always room for another operation, so nothing is ever left pending with us.
  table.ep_pending_add = [](uct_ep_h, uct_pending_req_t*, unsigned) { return UCS_ERR_BUSY; };
  table.ep_pending_purge = [](uct_ep_h, uct_pending_purge_callback_t, void*) {};
}

void add_interface_operations(uct_iface_ops_t& table) {
  table.iface_query = query;
  table.iface_close = [](uct_iface_h iface) { delete &interface_of(iface); };
  table.iface_flush = [](uct_iface_h iface, unsigned /*flags*/, uct_completion_t* completion) {
    return completion == nullptr ? interface_of(iface).flush() : UCS_ERR_UNSUPPORTED;
  };
  table.iface_fence = [](uct_iface_h iface, unsigned /*flags*/) {
    interface_of(iface).fence();
    return UCS_OK;
  };
  table.iface_progress = [](uct_iface_h iface) { return interface_of(iface).progress(); };
  table.iface_progress_enable = table.iface_progress_disable = [](uct_iface_h, unsigned) {};
  table.iface_event_fd_get = [](uct_iface_h iface, int* fd) {
    *fd = interface_of(iface).event_fd();
    return UCS_OK;
  };
  table.iface_event_arm = [](uct_iface_h iface, unsigned /*events*/) {
    return interface_of(iface).arm();
  };
  table.iface_get_device_address = [](uct_iface_h, uct_device_addr_t*) { return UCS_OK; };
  table.iface_get_address = [](uct_iface_h /*iface*/, uct_iface_addr_t* address) {
    return guarded([&] {
      const Origin own = Origin::own();
      std::memcpy(address, &own, sizeof own);
      return UCS_OK;
    });
  };
  table.iface_is_reachable = [](uct_iface_h iface, const uct_device_addr_t* device,
                                const uct_iface_addr_t* address) {
    const PeerAddress peer{PeerAddress::kHasIfaceAddress, device, address};
    return is_reachable(iface, &peer);
  };
}

ucs_status_t open_interface(MdAbi* md, uct_worker_h worker, const uct_iface_params_t* parameters,
                            const void* /*config*/, uct_iface_h* opened) {
  return guarded([&] {
    auto wake_fd = WakeFd::create();
    if (!wake_fd) return ucs_status_of(wake_fd.error());
    const auto& component = *static_cast<Component*>(md->component);
    auto interface =
        std::make_unique<Interface>(component.library, *parameters, std::move(*wake_fd));
    std::array<AnyFunction, sizeof interface->ops / sizeof(AnyFunction)> none{};
    none.fill(unsupported());
    interface->ops = std::bit_cast<uct_iface_ops_t>(none);
    add_endpoint_operations(interface->ops);
    add_interface_operations(interface->ops);
    interface->internal_operations = &component.internal_operations;
    interface->md = md;
    interface->worker = worker;
    *opened = interface.release();
    notify_launcher();
    return UCS_OK;
  });
}

ucs_status_t query_devices(MdAbi* /*md*/, DeviceResource** devices, unsigned* count) {
  *devices = static_cast<DeviceResource*>(std::malloc(sizeof **devices));
  if (*devices == nullptr) return UCS_ERR_NO_MEMORY;
  **devices = {{"cuda"}, UCT_DEVICE_TYPE_SHM, UCS_SYS_DEVICE_ID_UNKNOWN};
  *count = 1;
  return UCS_OK;
}

}  // namespace

void add_interface(Component& component) {
  component.transport.query_devices = query_devices;
  component.transport.iface_open = open_interface;

  const Library& library = component.library;
  const Release& release = *library.release;
  InternalOperations& table = component.internal_operations;
  table.fill(unsupported());
  table.at(release.estimate_perf) = library.estimate_perf;
  table.at(release.is_reachable) = erase(is_reachable);
  table.at(release.is_connected) = erase(is_connected);
  if (release.query_v2 != Release::kAbsent && library.query_iface_v2 != nullptr) {
    table.at(release.query_v2) = library.query_iface_v2;
  }
}

}  // namespace gangway::ucx
