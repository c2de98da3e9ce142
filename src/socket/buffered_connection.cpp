#include "socket/buffered_connection.h"

namespace gangway {

pollfd BufferedConnection::watch() const {
  pollfd watched = connection_.watch();
  if (!backlog_.empty()) watched.events |= POLLOUT;
  return watched;
}

void BufferedConnection::flush() {
  // Why it failed shows in reading, after whatever the peer said last.
  if (!backlog_.empty()) backlog_.erase(0, connection_.send_available(backlog_).value_or(SIZE_MAX));
}

}  // namespace gangway
