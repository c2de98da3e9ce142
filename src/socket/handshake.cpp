#include "socket/handshake.h"

#include <sodium.h>

#include "base/random.h"
#include "base/wire.h"

namespace gangway {
namespace {

constexpr std::size_t kChallengeBytes = 32;
constexpr std::size_t kPrefixBytes = sizeof kMagic + sizeof kProtocolVersion;
constexpr std::size_t kProofBytes = crypto_auth_BYTES;
static_assert(sizeof(Key) == crypto_auth_KEYBYTES);

Key hmac(const Key& key, const std::string& message) {
  Key code{};
  static_assert(sizeof code == kProofBytes);
  crypto_auth(code.data(), reinterpret_cast<const unsigned char*>(message.data()), message.size(),
              key.data());
  return code;
}

std::string fresh_hello() {
  return wire::encode(kMagic) + wire::encode(kProtocolVersion) +
         wire::encode(random_bytes<kChallengeBytes>());
}

// Judges as much of the frozen prefix as has arrived.
Status check_prefix(std::string_view hello) {
  if (!wire::encode(kMagic).starts_with(hello.substr(0, sizeof kMagic))) {
    return fail(Code::kSystem, "{}: it answered in another protocol", kImpostor);
  }
  if (hello.size() < kPrefixBytes) return {};
  GW_ASSIGN(const auto version,
            wire::decode<std::uint32_t>(hello.substr(sizeof kMagic, sizeof kProtocolVersion)));
  if (version == kProtocolVersion) return {};
  return fail(cause::kVersionMismatch, "version {} there and {} here", version, kProtocolVersion);
}

}  // namespace

Key key_for_listener(const Key& job_key, const SocketName& name) {
  return hmac(job_key, "name" + wire::encode(name));
}

KeyId id_of(const Key& key) {
  KeyId id{};
  std::copy_n(hmac(key, "id").begin(), id.size(), id.begin());
  return id;
}

Handshake::Handshake(Descriptor socket, const Key& key)
    : role_(Role::kClient), socket_(std::move(socket)), key_(key), own_hello_(fresh_hello()) {
  own_hello_.replace(kPrefixBytes, sizeof(KeyId), wire::encode(id_of(key)));
}

// Until a key is found it has one that nobody can prove.
Handshake::Handshake(Descriptor socket, FindKey find_key)
    : role_(Role::kListener),
      socket_(std::move(socket)),
      key_(random_bytes<sizeof(Key)>()),
      find_key_(std::move(find_key)),
      own_hello_(fresh_hello()) {}

pollfd Handshake::watch() const {
  return {socket_.get(), static_cast<short>(state_ == State::kStarting ? POLLOUT : POLLIN), 0};
}

Result<bool> Handshake::advance() {
  while (state_ != State::kDone) {
    Result<bool> moved_on = true;
    if (state_ == State::kStarting) {
      GW_TRY(write(own_hello_));
      state_ = State::kAwaitingHello;
    } else if (state_ == State::kAwaitingHello) {
      moved_on = take_hello();
    } else {
      moved_on = state_ == State::kAwaitingProof ? take_proof() : take_rank();
    }
    if (!moved_on || !*moved_on) return moved_on;
    received_.clear();
  }
  return true;
}

Status Handshake::announce(int rank) { return write(wire::encode(rank)); }

// A fresh socket's buffer always has room for these few bytes.
Status Handshake::write(std::string_view bytes) {
  return check_errno(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "connect");
}

Result<bool> Handshake::read(std::size_t size) {
  std::string block(size - received_.size(), '\0');
  const ssize_t count = ::recv(socket_.get(), block.data(), block.size(), 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (count <= 0) return fail_errno("handshake", count == 0 ? ECONNRESET : errno);
  received_.append(block, 0, static_cast<std::size_t>(count));
  return received_.size() == size;
}

std::string Handshake::proof_by(Role prover) const {
  const std::string hellos =
      role_ == Role::kClient ? own_hello_ + other_hello_ : other_hello_ + own_hello_;
  return wire::encode(hmac(key_, (prover == Role::kClient ? "client" : "listener") + hellos));
}

Result<bool> Handshake::take_hello() {
  GW_ASSIGN(const bool whole, read(kPrefixBytes + kChallengeBytes));
  GW_TRY(check_prefix(received_));
  if (!whole) return false;
  // Connecting to a free local port often enough makes TCP connect the socket to itself.
  if (received_ == own_hello_) return fail_errno("connect", ECONNREFUSED);
  other_hello_ = received_;
  if (role_ == Role::kClient) {
    GW_TRY(write(proof_by(Role::kClient)));
  } else {
    GW_ASSIGN(const auto id, wire::decode<KeyId>(received_.substr(kPrefixBytes, sizeof(KeyId))));
    key_ = find_key_(id).value_or(key_);
  }
  state_ = State::kAwaitingProof;
  return true;
}

Result<bool> Handshake::take_proof() {
  GW_ASSIGN(const bool whole, read(kProofBytes));
  if (!whole) return false;
  const bool listening = role_ == Role::kListener;
  const std::string expected = proof_by(listening ? Role::kClient : Role::kListener);
  const bool right = sodium_memcmp(expected.data(), received_.data(), kProofBytes) == 0;
  if (listening) GW_TRY(write(right ? proof_by(Role::kListener) : std::string(kProofBytes, '\0')));
  if (!right) return fail(cause::kWrongKey, "the keys differ");
  state_ = listening ? State::kAwaitingRank : State::kDone;
  return true;
}

Result<bool> Handshake::take_rank() {
  GW_ASSIGN(const bool whole, read(sizeof client_rank_));
  if (!whole) return false;
  GW_ASSIGN(client_rank_, wire::decode<int>(received_));
  state_ = State::kDone;
  return true;
}

}  // namespace gangway
