// One end of a TensorPipe pipe: worker RANK SOCKET SOCKET [close]. It prints which channel the two
// ends agree on, and then whether each tensor arrived. With `close`, it sends and receives nothing.

#include <sys/socket.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <list>
#include <random>

#include "cuda/context.h"
#include "cuda/handles.h"
#include "tensorpipe/abi.h"

namespace tensorpipe::channel::cuda_ipc {
std::shared_ptr<gangway::tensorpipe::abi::Context> create();
}

namespace gangway::tensorpipe {
namespace {

struct Closed : abi::BaseError {
  std::string what() const override { return "eof"; }
};

class Socket : public abi::Connection {
 public:
  explicit Socket(int fd) : fd_(fd) {}

  void read_any_length(ReadCallback /*done*/) override { std::abort(); }
  void read(void* bytes, std::size_t length, ReadCallback done) override {
    done(outcome(::recv(fd_, bytes, length, MSG_WAITALL), length), bytes, length);
  }
  void write(const void* bytes, std::size_t length, abi::Callback done) override {
    done(outcome(::send(fd_, bytes, length, MSG_NOSIGNAL), length));
  }
  void set_id(std::string /*id*/) override {}
  void close() override { ::shutdown(fd_, SHUT_RDWR); }

  std::string swap(const std::string& own) const {
    std::string padded = own;
    padded.resize(4096, '~');
    if (outcome(::send(fd_, padded.data(), padded.size(), 0), padded.size()).error ||
        outcome(::recv(fd_, padded.data(), padded.size(), MSG_WAITALL), padded.size()).error) {
      std::abort();
    }
    return padded.substr(0, padded.find_last_not_of('~') + 1);
  }

 private:
  static abi::Error outcome(ssize_t moved, std::size_t length) {
    return {std::cmp_equal(moved, length) ? nullptr : std::make_shared<Closed>(), ""};
  }

  const int fd_;
};

std::vector<std::byte> contents(int rank, std::size_t bytes) {
  std::minstd_rand random(2 * bytes + rank + 1);
  std::vector<std::byte> made(bytes);
  std::ranges::generate(made, [&] { return std::byte(random() % 255 + 1); });
  return made;
}

Status copy(std::byte* to, std::byte* from, std::size_t bytes) {
  if (bytes > 0) GW_TRY(GW_CUDA(cuMemcpyAsync, to, from, bytes, nullptr));
  return cuda::finish(nullptr);
}

// All are handed over before any is waited for.
Status exchange(abi::Channel& channel, int rank) {
  struct Trial {
    std::size_t bytes = 0;
    cuda::DeviceMemory memory;  // What is sent, and behind it what is received.
    std::array<std::promise<std::string>, 2> errors;
  };
  std::list<Trial> trials;
  for (const std::size_t bytes : {1009, 0, (3 << 20) + 1, 1}) {
    Trial& trial = trials.emplace_back();
    trial.bytes = bytes;
    GW_ASSIGN(trial.memory, cuda::allocate_device(2 * trial.bytes + 1));
    auto initial = contents(rank, trial.bytes);
    initial.resize(2 * trial.bytes);
    GW_TRY(copy(trial.memory.get(), initial.data(), initial.size()));
    const auto tell = [](std::promise<std::string>& promise) {
      return [&promise](const abi::Error& error) {
        promise.set_value(error.error ? error.error->what() : "");
      };
    };
    channel.send({.address = trial.memory.get()}, trial.bytes, tell(trial.errors[0]));
    channel.recv({.address = trial.memory.get() + trial.bytes}, trial.bytes, tell(trial.errors[1]));
  }
  for (Trial& trial : trials) {
    std::string errors;
    for (auto& promise : trial.errors) errors += promise.get_future().get();
    std::vector<std::byte> got(trial.bytes);
    GW_TRY(copy(got.data(), trial.memory.get() + trial.bytes, trial.bytes));
    const auto first_wrong = std::ranges::mismatch(got, contents(1 - rank, trial.bytes)).in1;
    const std::string verdict =
        first_wrong == got.end() ? "right" : text("wrong from byte {}", first_wrong - got.begin());
    std::cout << (errors.empty() ? verdict : printable_line(errors)) << '\n';
  }
  return {};
}

Status work(const std::vector<std::string>& arguments) {
  const int rank = std::stoi(arguments[0]);
  const auto first = std::make_shared<Socket>(std::stoi(arguments[1]));
  const auto second = std::make_shared<Socket>(std::stoi(arguments[2]));
  const auto context = ::tensorpipe::channel::cuda_ipc::create();
  const std::string own = context->device_descriptors().at({"cuda", 0});
  if (!context->can_communicate(own, first->swap(own))) {
    std::cout << "no channel\n";
    return {};
  }
  const auto channel = context->create_channel({first, second}, abi::Endpoint(rank == 0));
  std::cout << (channel ? "gangway's channel\n" : "the stock channel\n");
  if (channel && arguments.back() != "close") {
    GW_TRY(cuda::load_driver());
    GW_ASSIGN(const auto gpu, cuda::Context::current());
    const cuda::ContextScope scope(gpu.handle);
    GW_TRY(exchange(*channel, rank));
  }
  context->join();
  return {};
}

}  // namespace
}  // namespace gangway::tensorpipe

int main(int argc, char** argv) {
  const auto worked = gangway::tensorpipe::work({argv + 1, argv + argc});
  if (!worked) std::cerr << describe(worked.error()) << '\n';
  return worked ? 0 : 1;
}
