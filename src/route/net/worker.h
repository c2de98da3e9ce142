#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "channel/view.h"
#include "route/net/connection.h"
#include "route/net/endpoint_table.h"
#include "route/net/listener_filter.h"

namespace gangway::net {

struct Device {
  std::string name;
  bool rdma = false;
  bool ipv6 = false;

  bool operator<(const Device& other) const {
    return std::tie(name, rdma, ipv6) < std::tie(other.name, other.rdma, other.ipv6);
  }
};

// A UCX worker on one device, and the proxy thread that advances all of its connections. The links
// of a process share one, for as long as any needs it. The thread never calls CUDA.
class NetWorker final : public ProxyProgress {
 public:
  static Result<std::shared_ptr<NetWorker>> on(const Device& device);

  // UCX has a thread and descriptors for the whole process, which a forked child must not use.
  static Status require_not_forked();

  NetWorker();
  NetWorker(const NetWorker&) = delete;
  NetWorker& operator=(const NetWorker&) = delete;
  ~NetWorker();

  std::string address() const;
  // Messages for it are accepted from now on. A GPU cannot wake the thread, which then has to poll.
  Status add(NetConnection& connection, bool for_gpu);
  // Afterwards nothing touches it or its memory. False if that could not be made sure of.
  bool remove(NetConnection& connection, bool for_gpu);

  std::uint64_t number_link(const std::string& peer_address);
  Status connect(NetConnection& connection, const std::string& address, std::uint64_t link_number,
                 const Secret& peers);

  // A connection may be used only within this, which holds the lock.
  template <class Use>
  auto with_ucx(Use use) {
    const std::lock_guard lock(mutex_);
    return use(*ucx_);
  }

  template <class Use>
  auto with_filter(Use use) {
    const std::lock_guard lock(mutex_);
    return use(filter_);
  }

  bool advance() override;

 private:
  Status open(const Device& device);
  static void deliver(void* self, std::span<const std::byte> header, const Body& body);
  static void stop_all();
  bool advance_locked();
  void run();

  std::mutex mutex_;
  std::unique_ptr<UcxModule> ucx_;
  EndpointTable endpoints_;
  ListenerFilter filter_;
  std::map<Secret, NetConnection*> connections_;
  std::atomic<int> on_gpu_ = 0;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace gangway::net
