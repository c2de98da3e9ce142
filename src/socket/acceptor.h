#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "socket/connection.h"
#include "socket/handshake.h"
#include "socket/listeners.h"

namespace gangway {

// Accepts connections on a thread of its own, and passes on those that prove one of its keys. Each
// rank has one during init, and the roots of a process share one. Most users want an AcceptQueue.
class Acceptor : Immovable {
 public:
  struct Arrival {
    int rank;
    Connection connection;
  };

  // Runs on the acceptor's thread. Every handler gets an error if this process has too few
  // descriptors to accept anybody.
  using Handler = std::function<void(Result<Arrival>)>;

  static Result<std::shared_ptr<Acceptor>> start(Listeners listeners, const Key& key,
                                                 Handler handler);

  Acceptor(Listeners listeners, WakeFd stop)
      : listeners_(std::move(listeners)), stop_(std::move(stop)) {}
  ~Acceptor();

  const Endpoint& endpoint() const { return listeners_.endpoint(); }

  // Adds a key, or gives it another handler. The old one does not run again once this has returned.
  // A handler may call it.
  void set_handler(const Key& key, Handler handler);

 private:
  struct Entry {
    Key key;
    Handler handler;
  };

  void serve();
  Deadline next_expiry() const;
  Status accept(const Descriptor& listener);
  // False once the handshake is over, either way.
  bool advance(Handshake& handshake);
  bool drop_oldest_unproven();
  void report(const Error& error);

  const Listeners listeners_;
  const WakeFd stop_;
  std::list<Handshake> pending_;  // Oldest first.
  bool has_reported_ = false;
  std::recursive_mutex mutex_;
  std::map<KeyId, Entry> entries_;
  std::jthread thread_;
};

}  // namespace gangway
