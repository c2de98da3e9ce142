#include "tensorpipe/guard.h"

#include <sys/stat.h>

#include <algorithm>

#include "tensorpipe/descriptor.h"
#include "topology/survey.h"

namespace gangway::tensorpipe {
namespace {

std::string shared_memory_id() {
  struct stat status {};
  if (::stat("/dev/shm", &status) != 0) return "";
  return text("{}:{}", status.st_dev, status.st_ino);
}

bool sees(const DeviceDescriptor& process, const DeviceDescriptor& other) {
  return std::ranges::count(process.gpus_in_nvml, other.gpu) > 0;
}

class Guard : public abi::Context {
 public:
  explicit Guard(std::shared_ptr<abi::Context> stock) : stock_(std::move(stock)) {
    if (!stock_) return;
    DeviceDescriptor own;
    own.shared_memory = shared_memory_id();
    for (const auto& gpu : survey("").gpus) own.gpus_in_nvml.push_back(gpu.uuid);
    for (const auto& [device, descriptor] : stock_->device_descriptors()) {
      const auto uuid = cuda::load_driver().and_then(
          [ordinal = device.index] { return cuda::Device{ordinal}.uuid(); });
      own.gpu = uuid ? cuda::uuid_text(*uuid) : "";
      own.stock = descriptor;
      descriptors_[device] = own.encode();
    }
  }

  bool is_viable() const override { return stock_ != nullptr; }
  std::size_t connections_needed() const override { return stock_->connections_needed(); }
  const abi::DeviceDescriptors& device_descriptors() const override { return descriptors_; }

  bool can_communicate(const std::string& local, const std::string& remote) const override {
    const auto a = DeviceDescriptor::decode(local);
    const auto b = DeviceDescriptor::decode(remote);
    return a && b && !a->stock.empty() && !b->stock.empty() &&
           a->shared_memory == b->shared_memory && sees(*a, *a) && sees(*a, *b) && sees(*b, *a) &&
           sees(*b, *b) && stock_->can_communicate(a->stock, b->stock);
  }

  std::shared_ptr<abi::Channel> create_channel(abi::Connections connections,
                                               abi::Endpoint endpoint) override {
    return stock_->create_channel(std::move(connections), endpoint);
  }
  void set_id(std::string id) override { stock_->set_id(std::move(id)); }
  void close() override { stock_->close(); }
  void join() override { stock_->join(); }

 private:
  const std::shared_ptr<abi::Context> stock_;
  abi::DeviceDescriptors descriptors_;
};

}  // namespace

std::shared_ptr<abi::Context> guard(std::shared_ptr<abi::Context> stock) {
  return stock->is_viable() ? std::make_shared<Guard>(std::move(stock)) : stock;
}

std::shared_ptr<abi::Context> unviable_context() { return std::make_shared<Guard>(nullptr); }

}  // namespace gangway::tensorpipe
