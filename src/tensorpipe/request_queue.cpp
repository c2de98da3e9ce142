#include "tensorpipe/request_queue.h"

#include "base/thread.h"

namespace gangway::tensorpipe {
namespace {

// A new thread, and its first call of CUDA, take longer than a small tensor does.
constexpr std::chrono::milliseconds kLinger{100};

thread_local bool is_serving = false;

class ChannelError : public abi::BaseError {
 public:
  explicit ChannelError(const Error& error) : text_(text("gangway: {}", describe(error))) {}
  std::string what() const override { return text_; }

 private:
  const std::string text_;
};

}  // namespace

void RequestQueue::add(const abi::CudaBuffer& buffer, std::size_t bytes, abi::Callback done) {
  Request request{bytes == 0 ? nullptr : Tensor::mark(buffer, bytes), std::move(done)};
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(std::move(request));
    changed_.notify_all();
    if (std::exchange(is_draining_, true)) return;
  }
  const auto self = shared_from_this();
  if (auto thread = start_thread("gangway-tensors", [self] { self->drain(); })) {
    thread->detach();
  } else {
    failure_ = fail(thread.error());
    drain();
  }
}

void RequestQueue::wait_until_idle() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_serving || !is_draining_; });
}

void RequestQueue::drain() {
  const bool was_serving = std::exchange(is_serving, true);
  std::unique_lock lock(mutex_);
  while (changed_.wait_for(lock, kLinger, [&] { return !requests_.empty(); })) {
    Request request = std::move(requests_.front());
    requests_.pop_front();
    lock.unlock();  // A callback may add requests, or close the channel.
    serve(std::move(request));
    lock.lock();
  }
  is_draining_ = false;
  is_serving = was_serving;
  changed_.notify_all();
}

void RequestQueue::serve(Request request) {
  if (failure_) {
    failure_ = catching([&]() -> Status {
      GW_ASSIGN(const auto tensor, std::move(request.tensor));
      return tensor ? (link_.*move_)(*tensor) : Status();
    });
  }
  if (failure_) return request.done({});
  link_.close();  // So that the peer fails too.
  request.done({std::make_shared<ChannelError>(failure_.error()), "gangway"});
}

}  // namespace gangway::tensorpipe
