#include "tensorpipe/channel.h"

#include "tensorpipe/descriptor.h"
#include "tensorpipe/request_queue.h"

namespace gangway::tensorpipe {
namespace {

class Channel : public abi::Channel {
 public:
  Channel(std::shared_ptr<RequestQueue> sends, std::shared_ptr<RequestQueue> receives)
      : sends_(std::move(sends)), receives_(std::move(receives)) {}
  ~Channel() override { Channel::close(); }

  void send(const abi::CudaBuffer& buffer, std::size_t bytes, abi::Callback done) override {
    sends_->add(buffer, bytes, std::move(done));
  }
  void recv(const abi::CudaBuffer& buffer, std::size_t bytes, abi::Callback done) override {
    receives_->add(buffer, bytes, std::move(done));
  }
  void set_id(std::string /*id*/) override {}
  void close() override {
    sends_->close();
    receives_->close();
  }

 private:
  const std::shared_ptr<RequestQueue> sends_;
  const std::shared_ptr<RequestQueue> receives_;
};

class Context : public abi::Context {
 public:
  explicit Context(int devices) {
    const std::string own = DeviceDescriptor().encode();
    for (int index = 0; index < devices; ++index) descriptors_[{"cuda", index}] = own;
  }
  ~Context() override { Context::join(); }

  bool is_viable() const override { return true; }
  std::size_t connections_needed() const override { return 2; }  // One for each direction.
  const abi::DeviceDescriptors& device_descriptors() const override { return descriptors_; }

  bool can_communicate(const std::string& local, const std::string& remote) const override {
    const auto a = DeviceDescriptor::decode(local);
    const auto b = DeviceDescriptor::decode(remote);
    return a && b && a->stock.empty() && b->stock.empty() &&
           a->origin.may_be_a_neighbour_of(b->origin);
  }

  std::shared_ptr<abi::Channel> create_channel(abi::Connections connections,
                                               abi::Endpoint endpoint) override {
    if (endpoint == abi::Endpoint::kListen) std::swap(connections[0], connections[1]);
    auto sends = std::make_shared<RequestQueue>(connections[0], &TensorLink::send);
    auto receives = std::make_shared<RequestQueue>(connections[1], &TensorLink::receive);
    const std::lock_guard lock(mutex_);
    std::erase_if(queues_, [](const auto& queue) { return queue.expired(); });
    queues_.insert(queues_.end(), {sends, receives});
    return std::make_shared<Channel>(std::move(sends), std::move(receives));
  }

  void set_id(std::string /*id*/) override {}
  void close() override {
    for (const auto& queue : live_queues()) queue->close();
  }
  void join() override {
    Context::close();
    for (const auto& queue : live_queues()) queue->wait_until_idle();
  }

 private:
  std::vector<std::shared_ptr<RequestQueue>> live_queues() {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<RequestQueue>> live;
    for (const auto& queue : queues_) {
      if (auto held = queue.lock()) live.push_back(std::move(held));
    }
    return live;
  }

  abi::DeviceDescriptors descriptors_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<RequestQueue>> queues_;
};

}  // namespace

std::shared_ptr<abi::Context> channel_context(int devices) {
  return std::make_shared<Context>(devices);
}

}  // namespace gangway::tensorpipe
