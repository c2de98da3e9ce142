#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "tensorpipe/tensor_link.h"

namespace gangway::tensorpipe {

// The sends or the receives of one channel. A thread, which ends soon after the last, does
// them in order and calls their callbacks. After an error all the rest fail.
class RequestQueue : public std::enable_shared_from_this<RequestQueue> {
 public:
  using Move = Status (TensorLink::*)(const Tensor&);

  RequestQueue(std::shared_ptr<abi::Connection> connection, Move move)
      : link_(std::move(connection)), move_(move) {}

  void add(const abi::CudaBuffer& buffer, std::size_t bytes, abi::Callback done);
  void close() { link_.close(); }
  // Returns at once inside a callback.
  void wait_until_idle();

 private:
  struct Request {
    Result<std::shared_ptr<Tensor>> tensor;  // Null if it is empty.
    abi::Callback done;
  };

  void drain();
  void serve(Request request);

  TensorLink link_;
  const Move move_;
  Status failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> requests_;
  bool is_draining_ = false;
};

}  // namespace gangway::tensorpipe
