#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/pause_detector.h"
#include "rendezvous/session.h"
#include "socket/accept_queue.h"

namespace gangway {

struct Peer {
  int rank = 0;
  Connection connection;
  std::string passed_over;  // The addresses at which this rank failed to reach it.
};

// One connection to each of `ranks`, which ask for this one too: a Unix socket if either side could
// open one, else TCP. `endpoints` is by rank. Takes one round of the session.
Result<std::vector<Peer>> connect_peers(Session& session, AcceptQueue& acceptor, int own_rank,
                                        std::span<const int> ranks,
                                        std::span<const Endpoint> endpoints,
                                        const PauseDetector& pauses);

}  // namespace gangway
