#pragma once

#include <optional>

#include "socket/connection.h"

namespace gangway {

// A connection that never blocks, for a thread that serves many peers, any of which may be stopped.
class BufferedConnection {
 public:
  explicit BufferedConnection(Connection connection) : connection_(std::move(connection)) {}

  pollfd watch() const;
  std::size_t unsent_bytes() const { return backlog_.size(); }

  template <class T>
  void send(const T& message) {
    backlog_ += wire::encode(wire::encode(message));
    flush();
  }

  // Sends what it can of the backlog. Gives the next message if all of it has come, and reads no
  // further.
  template <class T>
  Result<std::optional<T>> advance() {
    flush();
    return connection_.try_receive<T>();
  }

  Connection take_connection() { return std::move(connection_); }

 private:
  void flush();

  Connection connection_;
  std::string backlog_;
};

}  // namespace gangway
