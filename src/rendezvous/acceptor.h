#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "rendezvous/connection.h"
#include "rendezvous/handshake.h"
#include "rendezvous/listeners.h"

namespace gangway {

// Answers callers on a thread of its own, and hands over those that prove the key.
class Acceptor {
 public:
  struct Arrival {
    int rank;
    Connection connection;
  };

  static Result<std::unique_ptr<Acceptor>> start(Listeners listeners, const Key& key);

  Acceptor(Listeners listeners, const Key& key, Bell stop, Bell arrived);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

  const Endpoint& endpoint() const { return listeners_.endpoint(); }

  // Ready when take() has something.
  pollfd watch() const { return arrived_.watch(); }
  // After the last arrival, an error if this process has too few descriptors to answer anybody.
  Result<std::vector<Arrival>> take();

 private:
  void serve();
  void answer(const Descriptor& listener);
  // False once the handshake is over, either way.
  bool advance(Handshake& handshake);
  bool drop_oldest_stranger();

  const Listeners listeners_;
  const Key key_;
  const Bell stop_;
  const Bell arrived_;
  std::list<Handshake> pending_;  // Oldest first.
  std::mutex mutex_;
  std::vector<Arrival> arrivals_;
  Status status_;
  std::jthread thread_;
};

}  // namespace gangway
