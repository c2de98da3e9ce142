#include "rendezvous/peers.h"

#include <algorithm>
#include <map>

#include "base/interruption.h"
#include "socket/dial.h"

namespace gangway {
namespace {

enum Reach : std::uint8_t { kNone, kTcp, kUnix };

struct ConnectAttempt {
  int to = 0;
  std::uint8_t reach = kNone;
  std::string failure;

  static auto fields(auto& self) { return std::tie(self.to, self.reach, self.failure); }
};

ConnectAttempt attempt_to(int rank, const std::vector<ConnectAttempt>& attempts) {
  const auto found = std::ranges::find(attempts, rank, &ConnectAttempt::to);
  return found == attempts.end() ? ConnectAttempt{} : *found;
}

// A peer that is stopped misses this attempt, and gets through with its own when it runs again.
Result<Dialled> connect_to(const Session& session, int own_rank, int rank, const Endpoint& endpoint,
                           const PauseDetector& pauses) {
  const Deadline deadline = session.deadline();
  while (true) {
    const auto start = Clock::now();
    auto dialled = dial({endpoint, key_for_listener(session.key(), endpoint.name), own_rank,
                         text("rank {}", rank), std::min(deadline, after(2 * kHandshakeTime))});
    if (dialled || !pauses.paused_since(start) || passed(deadline)) return dialled;
    GW_TRY(check_interruption());
  }
}

// Clients, kept by rank until they are asked for.
class PendingAccepts {
 public:
  explicit PendingAccepts(AcceptQueue& acceptor) : acceptor_(acceptor) {}

  Result<Connection> connection_from(int rank, Deadline deadline) {
    while (!waiting_.contains(rank)) {
      if (!poll_until(acceptor_.watch(), deadline)) {
        return fail(cause::kPeerUnreachable, "the connection from rank {} never arrived", rank);
      }
      GW_ASSIGN(auto arrivals, acceptor_.take());
      for (auto& arrival : arrivals) waiting_[arrival.rank] = std::move(arrival.connection);
    }
    return std::move(waiting_[rank]);
  }

 private:
  AcceptQueue& acceptor_;
  std::map<int, Connection> waiting_;
};

}  // namespace

Result<std::vector<Peer>> connect_peers(Session& session, AcceptQueue& acceptor, int own_rank,
                                        std::span<const int> ranks,
                                        std::span<const Endpoint> endpoints,
                                        const PauseDetector& pauses) {
  std::vector<Peer> peers;
  std::vector<ConnectAttempt> own_attempts;
  for (const int rank : ranks) {
    auto dialled = connect_to(session, own_rank, rank, endpoints[rank], pauses);
    if (dialled) {
      own_attempts.push_back({rank, dialled->connection.carries_descriptors() ? kUnix : kTcp, ""});
      peers.push_back({rank, std::move(dialled->connection), dialled->passed_over});
    } else if (dialled.error().code == Code::kExhausted) {
      return fail(dialled.error());
    } else {
      own_attempts.push_back({rank, kNone, dialled.error().detail});
      peers.push_back({rank, {}, dialled.error().detail});
    }
  }

  // Both sides connected. Both keep the better connection, or of equals the lower rank's.
  GW_ASSIGN(const auto attempts, session.gather_from(ranks, own_attempts));
  PendingAccepts accepts(acceptor);
  for (Peer& peer : peers) {
    const ConnectAttempt ours = attempt_to(peer.rank, own_attempts);
    const ConnectAttempt theirs = attempt_to(own_rank, attempts[&peer - peers.data()]);
    if (ours.reach == kNone && theirs.reach == kNone) {
      return fail(cause::kPeerUnreachable, "rank {} {}; rank {} {}", own_rank, ours.failure,
                  peer.rank, theirs.failure);
    }
    if (theirs.reach > ours.reach || (theirs.reach == ours.reach && peer.rank < own_rank)) {
      GW_ASSIGN(peer.connection, accepts.connection_from(peer.rank, session.deadline()));
    }
  }
  return peers;
}

}  // namespace gangway
