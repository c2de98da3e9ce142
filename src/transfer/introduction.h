#pragma once

#include "rendezvous/peers.h"
#include "route/relay/client.h"
#include "transfer/key.h"
#include "transfer/service.h"

// How an initiator comes by a connection to an owner of which it has only a key. Two separate jobs
// may share nothing but a read-only directory with the broker's socket, so an owner listens there
// too.

namespace gangway::transfer {

// By a Unix socket if there is one, or else through the broker, or else over TCP.
Result<Peer> connect_to_owner(const MemoryKey& key, std::chrono::milliseconds probe_time);

// Keeps an owner listening at whichever broker runs, also one that starts later.
class BrokerListener final : public Service::Handler {
 public:
  // Gets each caller's socket, on which nothing has been proved yet.
  using OnCall = std::function<void(Descriptor)>;

  BrokerListener(const Key& secret, const SocketName& name, OnCall on_call);

  pollfd watch() const override { return broker_ ? broker_->watch() : Handler::watch(); }
  bool advance(bool is_ready) override;

 private:
  const BrokerRequest request_;
  // Read once, since the program may be changing its environment later.
  const std::vector<std::string> directories_ = broker_directories();
  const OnCall on_call_;
  std::optional<BrokerClient> broker_;
  Deadline next_try_ = Clock::now();
};

}  // namespace gangway::transfer
