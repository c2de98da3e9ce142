#pragma once

#include "cuda/handles.h"
#include "tensorpipe/abi.h"
#include "transfer/transfer.h"

namespace gangway::tensorpipe {

// A buffer of the program's, and the point in its stream from which it may be used.
class Tensor : Immovable {
 public:
  // In the call that hands the buffer over, since later work on that stream may wait for us.
  static Result<std::shared_ptr<Tensor>> mark(const abi::CudaBuffer& buffer, std::size_t bytes);

  Tensor(std::span<std::byte> bytes, cuda::Context owner, cuda::Event event)
      : memory(bytes), context(owner), ready(std::move(event)) {}
  ~Tensor();

  const std::span<std::byte> memory;
  const cuda::Context context;
  cuda::Event ready;
};

// Moves tensors one way over one of TensorPipe's connections, one at a time. The sender offers a
// key, and the receiver reads through it and answers. If no route works it asks for the bytes on
// the connection, because TensorPipe has by then ruled its own channels out.
class TensorLink : Immovable {
 public:
  explicit TensorLink(std::shared_ptr<abi::Connection> connection)
      : connection_(std::move(connection)) {}

  // These block, and nothing touches the tensor once they have returned.
  Status send(const Tensor& tensor);
  Status receive(const Tensor& tensor);

  // From any thread.
  void close();

 private:
  Status check_open() const;
  Status wait_until_ready(const Tensor& tensor) const;
  Status write(std::span<const std::byte> bytes);
  Status read(std::span<std::byte> bytes);
  Status read_through(const transfer::RemoteMemory& memory, std::uint64_t address,
                      const Tensor& tensor);
  Status copy_through_host(const Tensor& tensor, bool sends);
  Status fall_back(const Error& error);

  const std::shared_ptr<abi::Connection> connection_;
  std::atomic<bool> closed_ = false;
  bool has_warned_ = false;
  std::shared_ptr<transfer::Wakeup> wakeup_;
  std::unique_ptr<transfer::Queue> queue_;  // Keeps the route open from one tensor to the next.
};

}  // namespace gangway::tensorpipe
