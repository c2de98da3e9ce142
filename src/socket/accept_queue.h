#pragma once

#include <vector>

#include "socket/acceptor.h"

namespace gangway {

// Holds the connections that have proved one key, until the thread that owns it takes them.
class AcceptQueue : Immovable {
 public:
  // With an acceptor of its own.
  static Result<std::unique_ptr<AcceptQueue>> listen(Listeners listeners, const Key& key);
  // On one that is shared. `afterwards` gets the key's clients once the queue has gone.
  static Result<std::unique_ptr<AcceptQueue>> attach(std::shared_ptr<Acceptor> acceptor,
                                                     const Key& key, Acceptor::Handler afterwards);

  AcceptQueue(const Key& key, WakeFd arrived, Acceptor::Handler afterwards)
      : key_(key), arrived_(std::move(arrived)), afterwards_(std::move(afterwards)) {}
  ~AcceptQueue();

  const Endpoint& endpoint() const { return acceptor_->endpoint(); }

  void add(Result<Acceptor::Arrival> arrival);
  // Ready when take() has something.
  pollfd watch() const { return arrived_.watch(); }
  // After the last arrival, an error if this process has had too few descriptors to accept one.
  Result<std::vector<Acceptor::Arrival>> take();
  // An error if this process has had too few descriptors, whether or not anything has arrived.
  Status status();

 private:
  Acceptor::Handler as_handler();

  const Key key_;
  const WakeFd arrived_;
  const Acceptor::Handler afterwards_;
  std::mutex mutex_;
  std::vector<Acceptor::Arrival> arrivals_;
  Status status_;
  std::shared_ptr<Acceptor> acceptor_;
};

}  // namespace gangway
