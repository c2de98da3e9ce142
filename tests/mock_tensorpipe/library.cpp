// Stands for PyTorch's libtorch_cuda.so. Its cuda_ipc channel agrees to every peer, moves nothing,
// and throws where the real one does. That the layouts are right is for the GPU suite to show.

#include <cstdlib>
#include <stdexcept>

#include "tensorpipe/abi.h"

namespace layout = gangway::tensorpipe::abi;

namespace tensorpipe {

struct Error {
  std::string what() const;
  std::string text;
};
std::string Error::what() const { return text; }

namespace channel::cuda_ipc {
namespace {

// The GPUs that the process can see.
std::string seen() {
  const char* list = std::getenv("MOCK_TENSORPIPE_SEES");
  return list == nullptr ? "all" : list;
}

class Stock : public layout::Context {
 public:
  bool is_viable() const override { return true; }
  std::size_t connections_needed() const override { return 2; }
  const layout::DeviceDescriptors& device_descriptors() const override { return descriptors_; }
  bool can_communicate(const std::string& local, const std::string& remote) const override {
    if (remote.starts_with("\xb9\x03\xbd\x07gangway")) return false;  // Another boot id.
    if (local != remote) throw std::runtime_error("Couldn't find GPU with UUID");
    return true;
  }
  std::shared_ptr<layout::Channel> create_channel(layout::Connections /*connections*/,
                                                  layout::Endpoint /*endpoint*/) override {
    return nullptr;
  }
  void set_id(std::string /*id*/) override {}
  void close() override {}
  void join() override {}

 private:
  const layout::DeviceDescriptors descriptors_{{{"cuda", 0}, seen()}};
};

}  // namespace

std::shared_ptr<layout::Context> create() { return std::make_shared<Stock>(); }

}  // namespace channel::cuda_ipc
}  // namespace tensorpipe
