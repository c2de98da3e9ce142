#include "socket/accept_queue.h"

namespace gangway {

Result<std::unique_ptr<AcceptQueue>> AcceptQueue::listen(Listeners listeners, const Key& key) {
  GW_ASSIGN(auto arrived, WakeFd::create());
  auto queue = std::make_unique<AcceptQueue>(key, std::move(arrived),
                                             [](const Result<Acceptor::Arrival>& /*dropped*/) {});
  GW_ASSIGN(queue->acceptor_, Acceptor::start(std::move(listeners), key, queue->as_handler()));
  return queue;
}

Result<std::unique_ptr<AcceptQueue>> AcceptQueue::attach(std::shared_ptr<Acceptor> acceptor,
                                                         const Key& key,
                                                         Acceptor::Handler afterwards) {
  GW_ASSIGN(auto arrived, WakeFd::create());
  auto queue = std::make_unique<AcceptQueue>(key, std::move(arrived), std::move(afterwards));
  queue->acceptor_ = std::move(acceptor);
  queue->acceptor_->set_handler(key, queue->as_handler());
  return queue;
}

AcceptQueue::~AcceptQueue() {
  if (!acceptor_) return;
  acceptor_->set_handler(key_, afterwards_);
  for (Acceptor::Arrival& arrival : arrivals_) afterwards_(std::move(arrival));
}

Acceptor::Handler AcceptQueue::as_handler() {
  return [this](Result<Acceptor::Arrival> arrival) { add(std::move(arrival)); };
}

void AcceptQueue::add(Result<Acceptor::Arrival> arrival) {
  const std::lock_guard lock(mutex_);
  if (arrival) {
    arrivals_.push_back(std::move(*arrival));
  } else {
    status_ = fail(arrival.error());
  }
  arrived_.wake();
}

Status AcceptQueue::status() {
  const std::lock_guard lock(mutex_);
  return status_;
}

Result<std::vector<Acceptor::Arrival>> AcceptQueue::take() {
  const std::lock_guard lock(mutex_);
  if (arrivals_.empty()) GW_TRY(status_);
  if (status_) arrived_.clear();
  return std::exchange(arrivals_, {});
}

}  // namespace gangway
