#pragma once

#include <cstdint>
#include <optional>

#include "base/deadline.h"
#include "base/error.h"
#include "channel/doorbells.h"

namespace gangway {

// Whoever copies one link's outbox to the peer's inbox, where those are not the same memory: the
// broker on `relay`, and a thread of this process on `net`. The link's Transport provides it. The
// negotiation calls copy_and_wait(), and the health monitor calls the rest from its own thread.
class Proxy {
 public:
  // Of a network connection to the peer.
  struct Connectivity {
    std::uint64_t messages_heard;
    Status status;  // It also breaks when the peer ends in good order.
  };

  // Has those bytes copied, and waits for the peer's. Both ranks call it at once.
  virtual Status copy_and_wait(Extent extent, Deadline deadline) = 0;

  // An error once the proxy itself has failed.
  virtual Status health() = 0;
  // Whether it has delivered all that it can of what the peer sent. May take two calls to say yes.
  virtual bool is_drained() = 0;
  // Makes sure that the peer owes an answer, so that `messages_heard` rises if the connection
  // works. Nothing if there is no such connection.
  virtual std::optional<Connectivity> ping() { return std::nullopt; }

  // A peer that has left needs no more data, and its last acknowledgement may have gone with it.
  virtual void peer_has_left() {}
  // Ends every stream's wait for a flush, now and later.
  virtual void abort() {}

 protected:
  ~Proxy() = default;
};

}  // namespace gangway
