#pragma once

#include "peer/liveness.h"
#include "peer/peer_table.h"
#include "socket/buffered_connection.h"
#include "transfer/slots.h"

namespace gangway::transfer {

// The ranks that the link layer is given for the two ends.
enum Role : int { kInitiator, kOwner };

// What an agent brings to each of its links.
struct LocalEnd {
  const Gpu& gpu;
  const Identity& identity;
  const Descriptor& liveness;
};

// For a front end whose library can use RDMA in our place. From then on, two processes that both
// have a NIC do not take `host`.
void prefer_rdma_to_host();

// One end of a connection between an initiator and an owner, with the link that they negotiated. An
// Initiator or a Responder owns it. Dropping it can block behind the program's kernels.
struct PeerLink {
  static constexpr std::uint8_t kMainChannel = 0;
  static constexpr std::uint8_t kSmallChannel = 1;  // Only a relay has it.

  // Both ends call it at once, with the context current.
  static Result<std::unique_ptr<PeerLink>> establish(const LocalEnd& local, Role role, Peer peer,
                                                     const PeerSettings& settings);

  BufferedConnection connection;
  Link link;
  std::vector<Slots> channels;
  PeerLiveness liveness;
  std::string label;

  // Whether the initiator's GPU can map the owner's allocations, if the owner lets it.
  bool can_map() const { return link.transport->needs_open_gpus(); }
  // An error once the peer or the broker has gone.
  Status health() const;
};

}  // namespace gangway::transfer
