#include "rendezvous/acceptor.h"

#include <algorithm>

#include "base/log.h"
#include "base/thread.h"
#include "cause/catalogue.h"

namespace gangway {
namespace {

// Strangers hold no more of the program's descriptors than this. A rank that they crowd out
// retries.
constexpr std::size_t kMostPending = 128;

}  // namespace

Result<std::unique_ptr<Acceptor>> Acceptor::start(Listeners listeners, const Key& key) {
  GW_ASSIGN(auto stop, Bell::create());
  GW_ASSIGN(auto arrived, Bell::create());
  auto acceptor =
      std::make_unique<Acceptor>(std::move(listeners), key, std::move(stop), std::move(arrived));
  GW_ASSIGN(acceptor->thread_,
            start_thread("gangway-accept", [self = acceptor.get()] { self->serve(); }));
  return acceptor;
}

Acceptor::Acceptor(Listeners listeners, const Key& key, Bell stop, Bell arrived)
    : listeners_(std::move(listeners)),
      key_(key),
      stop_(std::move(stop)),
      arrived_(std::move(arrived)) {}

Acceptor::~Acceptor() { stop_.ring(); }

Result<std::vector<Acceptor::Arrival>> Acceptor::take() {
  const std::lock_guard lock(mutex_);
  if (arrivals_.empty()) GW_TRY(status_);
  if (status_) arrived_.silence();
  return std::exchange(arrivals_, {});
}

void Acceptor::serve() {
  const std::vector<Descriptor>& sockets = listeners_.sockets();
  std::vector<pollfd> watched;
  while (status_) {
    watched = {stop_.watch()};
    for (const Descriptor& socket : sockets) watched.push_back({socket.get(), POLLIN, 0});
    for (const Handshake& handshake : pending_) watched.push_back(handshake.watch());
    poll_until(watched, pending_.empty() ? kNever : pending_.front().deadline());
    if (watched.front().revents != 0) return;

    std::size_t index = 1 + sockets.size();
    for (auto handshake = pending_.begin(); handshake != pending_.end(); ++index) {
      const bool stays =
          (watched[index].revents == 0 || advance(*handshake)) && !passed(handshake->deadline());
      handshake = stays ? std::next(handshake) : pending_.erase(handshake);
    }
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      if (watched[1 + i].revents != 0) answer(sockets[i]);
    }
  }
}

void Acceptor::answer(const Descriptor& listener) {
  auto socket = accept_from(listener);
  if (!socket) {
    if (socket.error().code != Code::kExhausted || drop_oldest_stranger()) return;
    const std::lock_guard lock(mutex_);
    status_ = fail(socket.error());
    // The callers cannot be told, and may all see only a closed connection.
    log(Level::kNotice, describe(status_.error()));
    arrived_.ring();
    return;
  }
  if (pending_.size() >= kMostPending) drop_oldest_stranger();
  Handshake handshake(Handshake::Role::kListener, std::move(*socket), key_);
  if (advance(handshake)) pending_.push_back(std::move(handshake));
}

bool Acceptor::advance(Handshake& handshake) {
  const Result<bool> done = handshake.advance();
  if (!done) {
    const Cause* reason = done.error().cause;
    if (reason != nullptr) log(Level::kInfo, text("turned a caller away [{}]", reason->id));
    return false;
  }
  if (!*done) return true;
  const int rank = handshake.caller_rank();
  const std::lock_guard lock(mutex_);
  arrivals_.push_back({rank, Connection(handshake.take_socket(), text("rank {}", rank))});
  arrived_.ring();
  return false;
}

bool Acceptor::drop_oldest_stranger() {
  const auto oldest = std::ranges::find_if_not(pending_, &Handshake::proven);
  if (oldest == pending_.end()) return false;
  pending_.erase(oldest);
  return true;
}

}  // namespace gangway
