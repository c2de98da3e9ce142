#include "route/relay/introduction.h"

#include "route/relay/client.h"
#include "route/relay/relay.h"

namespace gangway {
namespace {

// Sends this rank's value and gives the peer's, if both have one.
Result<std::optional<std::string>> swap_with(Peer& peer, const Result<std::string>& ours,
                                             Deadline deadline) {
  if (!ours && ours.error().code == Code::kExhausted) return fail(ours.error());
  GW_TRY(peer.connection.send(ours ? std::optional(*ours) : std::nullopt, deadline));
  GW_ASSIGN(auto theirs, peer.connection.receive<std::optional<std::string>>(deadline));
  if (ours) return theirs;
  peer.passed_over += text("; a broker ({})", ours.error().detail);
  return std::nullopt;
}

// False if a ticket that both ranks had was of no use.
Result<bool> try_introduction(int rank, Peer& peer, std::chrono::milliseconds probe_time,
                              Deadline deadline) {
  const auto broker = BrokerClient::connect(broker_deadline(probe_time));
  const auto own_ticket = broker.and_then([&](const BrokerClient& client) {
    return client.ask({.kind = BrokerRequest::kEnrolWithoutSlots, .label = client_label(rank)},
                      broker_deadline(probe_time));
  });
  GW_ASSIGN(const auto their_ticket, swap_with(peer, own_ticket, deadline));
  if (!their_ticket) return true;

  GW_ASSIGN(const auto ticket, wire::decode<Ticket>(*their_ticket));
  Descriptor socket;
  const auto joined = broker->ask({.kind = BrokerRequest::kJoin, .ticket = ticket},
                                  broker_deadline(probe_time), nullptr, &socket);
  GW_ASSIGN(const auto both_joined, swap_with(peer, joined, deadline));
  if (both_joined) peer.connection = Connection(std::move(socket), text("rank {}", peer.rank));
  return both_joined.has_value();
}

}  // namespace

Status introduce_through_broker(const Pair& pair, Peer& peer) {
  const Deadline deadline = pair.deadline;
  while (true) {
    // A ticket does not last until a peer that is late or stopped gets here.
    GW_TRY(swap_with(peer, std::string(), deadline));
    const auto start = Clock::now();
    GW_ASSIGN(const bool settled, try_introduction(pair.rank, peer, pair.probe_time, deadline));
    if (settled) return {};
    const bool was_paused = pair.was_paused_since(start);
    GW_TRY(peer.connection.send(was_paused, deadline));
    GW_ASSIGN(const bool peer_was_paused, peer.connection.receive<bool>(deadline));
    if (!was_paused && !peer_was_paused) return {};
  }
}

}  // namespace gangway
