#pragma once

#include <string>

#include "socket/connection.h"
#include "socket/endpoint.h"
#include "socket/protocol.h"

namespace gangway {

struct DialRequest {
  const Endpoint& endpoint;
  Key key;
  int own_rank;  // With -1 the listener only proves itself, and does not count the connection.
  std::string other_end;
  Deadline deadline;
  bool may_start_late = false;  // If not, "nobody listens" is final.
  bool only_tcp = false;
  // For a rank that is known to have been listening. A connection that its kernel accepts is then
  // waited on for as long as the process is stopped, and `deadline` bounds only the network's
  // silence.
  bool waits_for_stopped = false;
};

struct Dialled {
  Connection connection;
  std::string passed_over;  // What happened at each address that did not work.
};

// Tries the Unix sockets, then the TCP addresses side by side, and keeps the first that proves the
// key. A failure lists every address with its fate, and has the native ETIMEDOUT if some were
// silent.
Result<Dialled> dial(const DialRequest& request);

// Proves the key on a socket that is connected already, such as one from the broker. A client gives
// its rank, and a listener none.
Result<Connection> prove_key(Descriptor socket, const Key& key, std::optional<int> own_rank,
                             std::string other_end);

}  // namespace gangway
