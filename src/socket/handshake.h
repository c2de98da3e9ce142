#pragma once

#include <functional>
#include <optional>
#include <string>

#include "socket/endpoint.h"
#include "socket/protocol.h"

namespace gangway {

inline constexpr std::string_view kImpostor =
    "accepted by something that is not the peer, such as a proxy or a service mesh's sidecar";

// Tells a listener that has several keys which of them a client means to prove.
using KeyId = std::array<std::uint8_t, 8>;
KeyId id_of(const Key& key);

// Mutual proof of the job's key, without blocking, so that many can run at once:
//
//   both:     magic, protocol version, a fresh challenge, which a client begins with its key's id
//   client:   HMAC(key, "client", both challenges)
//   listener: the same with "listener" if that was right, and zeros if not
//   client:   its rank
//
// A client without the key gets nothing derived from the key and can make us hold only a few dozen
// bytes. A client may try many addresses at once: a listener counts only the connection on which
// the rank follows.
class Handshake {
 public:
  using FindKey = std::function<std::optional<Key>(const KeyId&)>;

  // The client's side, whose socket may still be connecting.
  Handshake(Descriptor socket, const Key& key);
  // The listener's side.
  Handshake(Descriptor socket, FindKey find_key);

  pollfd watch() const;
  Clock::time_point began() const { return began_; }
  const Key& key() const { return key_; }

  // Goes as far as it can. True when the other side is proven and, for a listener, has a rank.
  Result<bool> advance();

  bool is_connected() const { return state_ != State::kStarting; }
  bool proven() const { return state_ >= State::kAwaitingRank; }
  int client_rank() const { return client_rank_; }
  Status announce(int rank);
  Descriptor take_socket() { return std::move(socket_); }

 private:
  enum class Role { kClient, kListener };
  enum class State { kStarting, kAwaitingHello, kAwaitingProof, kAwaitingRank, kDone };

  Status write(std::string_view bytes);
  // True once `received_` holds `size` bytes.
  Result<bool> read(std::size_t size);
  std::string proof_by(Role prover) const;
  Result<bool> take_hello();
  Result<bool> take_proof();
  Result<bool> take_rank();

  Role role_;
  Descriptor socket_;
  Key key_;
  FindKey find_key_;
  Clock::time_point began_ = Clock::now();
  State state_ = State::kStarting;
  std::string own_hello_;
  std::string other_hello_;
  std::string received_;
  int client_rank_ = -1;
};

// The key for connections to one rank, so that none can be diverted to another member of the job.
Key key_for_listener(const Key& job_key, const SocketName& name);

}  // namespace gangway
