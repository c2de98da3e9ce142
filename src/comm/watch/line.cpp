#include "comm/watch/line.h"

namespace gangway {

pollfd Line::watch() const {
  pollfd watched = connection_.watch();
  if (!backlog_.empty()) watched.events |= POLLOUT;
  return watched;
}

void Line::send(const Note& note) {
  backlog_ += wire::encode(wire::encode(note));
  flush();
}

void Line::flush() {
  // Why it failed shows in reading, after whatever the peer said last.
  if (!backlog_.empty()) backlog_.erase(0, connection_.send_available(backlog_).value_or(SIZE_MAX));
}

Result<std::optional<Note>> Line::advance() {
  flush();
  while (true) {
    const std::size_t wanted = body_bytes_.value_or(sizeof(std::uint32_t));
    if (received_.size() < wanted) {
      GW_ASSIGN(const std::string more,
                connection_.receive_available(wanted - received_.size(), nullptr));
      if (more.empty()) return std::nullopt;
      received_ += more;
    } else if (body_bytes_) {
      body_bytes_.reset();
      return wire::decode<Note>(std::exchange(received_, {}));
    } else {
      GW_ASSIGN(body_bytes_, wire::decode<std::uint32_t>(std::exchange(received_, {})));
      if (*body_bytes_ > Connection::kLargestMessage) {
        return fail(Code::kRemote, "a peer sent a message of {} bytes", *body_bytes_);
      }
    }
  }
}

}  // namespace gangway
