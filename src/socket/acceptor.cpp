#include "socket/acceptor.h"

#include <algorithm>

#include "base/log.h"
#include "base/thread.h"

namespace gangway {
namespace {

// Unproven clients hold no more of the program's descriptors than this. A rank that they crowd out
// retries.
constexpr std::size_t kMostPending = 128;
constexpr auto kPauseWithoutDescriptors = std::chrono::milliseconds(100);

// A client that has proved the key may already count on the connection, however long it is stopped.
Deadline expiry_of(const Handshake& handshake) {
  return handshake.proven() ? kNever : handshake.began() + kHandshakeTime;
}

}  // namespace

Result<std::shared_ptr<Acceptor>> Acceptor::start(Listeners listeners, const Key& key,
                                                  Handler handler) {
  GW_ASSIGN(auto stop, WakeFd::create());
  auto acceptor = std::make_shared<Acceptor>(std::move(listeners), std::move(stop));
  acceptor->entries_[id_of(key)] = {key, std::move(handler)};
  GW_ASSIGN(acceptor->thread_,
            start_thread("gangway-accept", [self = acceptor.get()] { self->serve(); }));
  return acceptor;
}

Acceptor::~Acceptor() { stop_.wake(); }

void Acceptor::set_handler(const Key& key, Handler handler) {
  const std::lock_guard lock(mutex_);
  entries_[id_of(key)] = {key, std::move(handler)};
}

void Acceptor::serve() {
  const std::vector<Descriptor>& sockets = listeners_.sockets();
  std::vector<pollfd> watched;
  while (true) {
    watched = {stop_.watch()};
    for (const Descriptor& socket : sockets) watched.push_back({socket.get(), POLLIN, 0});
    for (const Handshake& handshake : pending_) watched.push_back(handshake.watch());
    poll_until(watched, next_expiry());
    if (watched.front().revents != 0) return;

    std::size_t index = 1 + sockets.size();
    for (auto handshake = pending_.begin(); handshake != pending_.end(); ++index) {
      const bool stays =
          (watched[index].revents == 0 || advance(*handshake)) && !passed(expiry_of(*handshake));
      handshake = stays ? std::next(handshake) : pending_.erase(handshake);
    }
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      if (watched[1 + i].revents == 0) continue;
      if (const Status accepted = accept(sockets[i]); !accepted) report(accepted.error());
    }
  }
}

Deadline Acceptor::next_expiry() const {
  const auto oldest = std::ranges::find_if_not(pending_, &Handshake::proven);
  return oldest == pending_.end() ? kNever : expiry_of(*oldest);
}

Status Acceptor::accept(const Descriptor& listener) {
  auto socket = accept_from(listener);
  if (!socket) {
    const bool goes_on = socket.error().code != Code::kExhausted || drop_oldest_unproven();
    return goes_on ? Status() : fail(socket.error());
  }
  if (pending_.size() >= kMostPending) drop_oldest_unproven();
  Handshake handshake(std::move(*socket), [this](const KeyId& id) -> std::optional<Key> {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(id);
    return entry == entries_.end() ? std::nullopt : std::optional(entry->second.key);
  });
  if (advance(handshake)) pending_.push_back(std::move(handshake));
  return {};
}

bool Acceptor::advance(Handshake& handshake) {
  const Result<bool> done = handshake.advance();
  if (!done) {
    const Cause* reason = done.error().cause;
    if (reason != nullptr) log(Level::kInfo, text("turned a caller away [{}]", reason->id));
    return false;
  }
  if (!*done) return true;
  const int rank = handshake.client_rank();
  const std::lock_guard lock(mutex_);
  const Handler handler = entries_.at(id_of(handshake.key())).handler;  // It may replace itself.
  handler(Arrival{rank, Connection(handshake.take_socket(), text("rank {}", rank))});
  return false;
}

bool Acceptor::drop_oldest_unproven() {
  const auto oldest = std::ranges::find_if_not(pending_, &Handshake::proven);
  if (oldest == pending_.end()) return false;
  pending_.erase(oldest);
  return true;
}

void Acceptor::report(const Error& error) {
  // The clients cannot be told, and may all see only a closed connection.
  if (!std::exchange(has_reported_, true)) log(Level::kNotice, describe(error));
  std::unique_lock lock(mutex_);
  for (const auto& [id, entry] : entries_) Handler(entry.handler)(fail(error));
  lock.unlock();
  poll_until(stop_.watch(), after(kPauseWithoutDescriptors));
}

}  // namespace gangway
