#pragma once

#include <optional>

#include "socket/connection.h"

namespace gangway {

// What two ranks say to each other after init.
struct ControlMessage {
  enum Kind : std::uint8_t {
    // These are the control plane's own.
    kHello = 1,       // The first on a new connection, to make it a control connection.
    kTakeConnection,  // The first instead, to give the connection to a mailbox.
    kTagged,          // For a thread of the program, which asks for it by its tag.
    kTaggedAck,
    kPeerDied,  // News of a third rank, which may have ended with its sockets still open.
    kLeft,      // How the sender stopped taking part, such as "aborted its communicator".
    // The control plane passes these on as events.
    kFailed,          // A SentError, which ends the communicator on every rank.
    kCallLogRequest,  // From a rank that waits: its latest collectives.
    kCallLogReply,    // The last call of the rank that it asked.
  };

  std::uint8_t kind = 0;
  std::string body{};
  std::string tag{};

  static auto fields(auto& self) { return std::tie(self.kind, self.body, self.tag); }
};

// A connection that never blocks, since one thread serves many and a peer may be stopped.
class ControlConnection {
 public:
  explicit ControlConnection(Connection connection) : connection_(std::move(connection)) {}

  // Nothing is sent on an accepted connection before its first message, since it may be for a link.
  bool awaits_hello = false;

  pollfd watch() const;

  void send(const ControlMessage& message);
  // Sends what it can of the backlog. Gives the next message if all of it has come, and reads no
  // further.
  Result<std::optional<ControlMessage>> advance();

  Connection take_connection() { return std::move(connection_); }

 private:
  void flush();

  Connection connection_;
  std::string backlog_;
};

}  // namespace gangway
