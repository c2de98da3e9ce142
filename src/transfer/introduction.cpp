#include "transfer/introduction.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "route/relay/relay.h"
#include "socket/dial.h"
#include "socket/handshake.h"
#include "transfer/peer_link.h"

namespace gangway::transfer {
namespace {

constexpr const char* kOtherEnd = "the owner";
// Shorter than the broker holds a call.
constexpr auto kPauseWithoutBroker = std::chrono::milliseconds(500);

// The name at the broker follows from the secret, so a stranger can neither call it nor take it.
BrokerRequest by_name(BrokerRequest::Kind kind, const Key& secret, const SocketName& name) {
  BrokerRequest request{.kind = kind,
                        .label = text("transfers on {}, PID {}",
                                      host_name().substr(0, kLongestLabel / 2), ::getpid())};
  std::copy_n(key_for_listener(secret, name).begin(), request.ticket.size(),
              request.ticket.begin());
  return request;
}

Result<Connection> dial_owner(const MemoryKey& key, bool over_tcp,
                              std::chrono::milliseconds probe_time) {
  const Endpoint endpoint = over_tcp ? key.endpoint : Endpoint{key.endpoint.name, 0, {}};
  GW_ASSIGN(auto dialled, dial({.endpoint = endpoint,
                                .key = key.secret,
                                .own_rank = kInitiator,
                                .other_end = kOtherEnd,
                                .deadline = after(over_tcp ? kHandshakeTime : probe_time),
                                .only_tcp = over_tcp}));
  return std::move(dialled.connection);
}

Result<Connection> call_through_broker(const MemoryKey& key, std::chrono::milliseconds probe_time) {
  GW_ASSIGN(const auto broker, BrokerClient::connect(broker_deadline(probe_time)));
  Descriptor socket;
  GW_TRY(broker.ask(by_name(BrokerRequest::kCall, key.secret, key.endpoint.name),
                    broker_deadline(probe_time), nullptr, &socket));
  return prove_key(std::move(socket), key.secret, kInitiator, kOtherEnd);
}

}  // namespace

Result<Peer> connect_to_owner(const MemoryKey& key, std::chrono::milliseconds probe_time) {
  const std::array<std::function<Result<Connection>()>, 3> ways{
      [&] { return dial_owner(key, /*over_tcp=*/false, probe_time); },
      [&] { return call_through_broker(key, probe_time); },
      [&] { return dial_owner(key, /*over_tcp=*/true, probe_time); }};
  std::vector<std::string> failures;
  for (const auto& way : ways) {
    Result<Connection> connection = way();
    if (connection) return Peer{kOwner, std::move(*connection), join(failures, "; ")};
    const Error& error = connection.error();
    if (error.code != Code::kSystem) return fail(error);
    failures.push_back(error.detail);
  }
  return fail(cause::kPeerUnreachable, "{}", join(failures, "; "));
}

BrokerListener::BrokerListener(const Key& secret, const SocketName& name, OnCall on_call)
    : request_(by_name(BrokerRequest::kListen, secret, name)), on_call_(std::move(on_call)) {}

bool BrokerListener::advance(bool is_ready) {
  if (is_ready) {
    Descriptor socket;
    broker_->hear(Clock::now(), &socket);
    broker_.reset();
    next_try_ = socket ? Clock::now() : after(kPauseWithoutBroker);
    if (socket) on_call_(std::move(socket));
  }
  if (!broker_ && passed(next_try_)) {
    next_try_ = after(kPauseWithoutBroker);
    if (auto broker = BrokerClient::connect(Clock::now(), directories_)) {
      broker_ = std::move(*broker);
      broker_->tell(request_, Clock::now());
    }
  }
  return is_ready;
}

}  // namespace gangway::transfer
