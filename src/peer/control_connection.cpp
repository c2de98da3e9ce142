#include "peer/control_connection.h"

namespace gangway {

pollfd ControlConnection::watch() const {
  pollfd watched = connection_.watch();
  if (!backlog_.empty()) watched.events |= POLLOUT;
  return watched;
}

void ControlConnection::send(const ControlMessage& message) {
  backlog_ += wire::encode(wire::encode(message));
  flush();
}

void ControlConnection::flush() {
  // Why it failed shows in reading, after whatever the peer said last.
  if (!backlog_.empty()) backlog_.erase(0, connection_.send_available(backlog_).value_or(SIZE_MAX));
}

Result<std::optional<ControlMessage>> ControlConnection::advance() {
  flush();
  return connection_.try_receive<ControlMessage>();
}

}  // namespace gangway
