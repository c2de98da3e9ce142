#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "channel/courier.h"
#include "route/net/conduit.h"
#include "route/net/endpoint_table.h"
#include "route/net/gate.h"

namespace gangway::net {

struct Device {
  std::string name;
  bool rdma = false;
  bool ipv6 = false;

  bool operator<(const Device& other) const {
    return std::tie(name, rdma, ipv6) < std::tie(other.name, other.rdma, other.ipv6);
  }
};

// A process's transport on one device, with all conduits that use it and the thread that keeps them
// moving. That thread never calls CUDA.
class PostOffice final : public Courier {
 public:
  static Result<std::shared_ptr<PostOffice>> on(const Device& device);

  // UCX has a thread and descriptors for the whole process, which a forked child must not use.
  static Status require_not_forked();

  PostOffice();
  PostOffice(const PostOffice&) = delete;
  PostOffice& operator=(const PostOffice&) = delete;
  ~PostOffice();

  std::string address() const;
  // Messages for it are accepted from now on. A GPU cannot wake the thread, which then has to poll.
  Status add(Conduit& conduit, bool for_gpu);
  // Afterwards nothing touches it or its memory. False if that could not be made sure of.
  bool remove(Conduit& conduit, bool for_gpu);

  std::uint64_t number_link(const std::string& peer_address);
  Status connect(Conduit& conduit, const std::string& address, std::uint64_t link_number,
                 const Secret& peers);

  // Conduits are used only like this.
  template <class Use>
  auto with_transport(Use use) {
    const std::lock_guard lock(mutex_);
    return use(*transport_);
  }

  template <class Use>
  auto with_gate(Use use) {
    const std::lock_guard lock(mutex_);
    return use(gate_);
  }

  bool advance() override;

 private:
  Status open(const Device& device);
  static void deliver(void* self, std::span<const std::byte> header, const Body& body);
  bool advance_locked();
  void run();

  std::mutex mutex_;
  std::unique_ptr<Transport> transport_;
  EndpointTable endpoints_;
  Gate gate_;
  std::map<Secret, Conduit*> conduits_;
  std::atomic<int> on_gpu_ = 0;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace gangway::net
