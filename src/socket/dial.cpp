#include "socket/dial.h"

#include <algorithm>
#include <list>
#include <optional>

#include "base/interruption.h"
#include "socket/handshake.h"

namespace gangway {
namespace {

// Of each address over the next, so that of those that work the earliest wins.
constexpr auto kHeadStart = std::chrono::milliseconds(20);

// One try at every address.
class Round {
 public:
  Round(const DialRequest& request, Deadline deadline, std::chrono::milliseconds time_for_silence)
      : request_(request), deadline_(deadline), time_for_silence_(time_for_silence) {}

  std::optional<Descriptor> run() {
    if (!request_.only_tcp) {
      if (auto socket = try_unix_sockets()) return socket;
      // A listener drops a handshake that either side was stopped in. TCP would cost a route.
      if (was_dropped_) return std::nullopt;
    }
    for (const std::string& host : request_.endpoint.hosts) {
      if (const auto addresses = tcp_addresses(host, request_.endpoint.port)) {
        for (const SocketAddress& address : *addresses) start(address);
      } else {
        note("", addresses.error());
      }
      if (auto socket = race(after(kHeadStart))) return socket;
    }
    return race(kNever);
  }

  std::string fates() const { return join(fates_, "; "); }

  // Somebody is there, but was busy.
  bool worth_repeating() const { return worth_repeating_; }

  bool met_silence() const { return met_silence_; }
  bool was_dropped() const { return was_dropped_; }

  // An answer that waiting will not change.
  const std::optional<Error>& verdict() const { return verdict_; }

 private:
  struct Attempt {
    std::string label;
    Handshake handshake;
  };

  std::optional<Descriptor> try_unix_sockets() {
    start(abstract_address(request_.endpoint.name));
    if (auto socket = race(kNever)) return socket;
    for (const std::string& directory : meeting_directories()) {
      if (const auto address = file_address(directory, request_.endpoint.name)) {
        start(*address);
      } else if (address.error().native == ENOENT) {
        fates_.push_back(text("there is no directory {}", directory));
      } else {
        note("", address.error());
      }
      if (auto socket = race(kNever)) return socket;
    }
    return std::nullopt;
  }

  void note(const std::string& label, const Error& error) {
    const int number = error.native;
    // A neighbour that does not answer ARP is silent too.
    met_silence_ |= number == ETIMEDOUT || (number == EHOSTUNREACH && request_.waits_for_stopped);
    worth_repeating_ |= number == ECONNRESET || number == EPIPE || number == EAGAIN || met_silence_;
    if (error.cause != nullptr || error.code == Code::kExhausted) verdict_ = error;
    fates_.push_back(label.empty() ? error.detail : text("{}: {}", label, error.detail));
  }

  void start(const SocketAddress& address) {
    auto socket = open_socket(address.family());
    if (!socket) return note(address.label, socket.error());
    if (::connect(socket->get(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
      if (errno != ENOENT) return note("", fail_errno(address.label).value());
      return fates_.push_back(text("{} has no socket of {}", address.label, request_.other_end));
    }
    if (request_.waits_for_stopped) limit_silence(*socket, time_for_silence_);
    attempts_.push_back({address.label, Handshake(std::move(*socket), request_.key)});
  }

  Deadline expiry_of(const Handshake& handshake) const {
    if (request_.waits_for_stopped && handshake.is_connected()) return kNever;
    return std::min(handshake.began() + kHandshakeTime, deadline_);
  }

  Result<bool> advance(Handshake& handshake, const pollfd& polled) {
    if (polled.revents != 0) {
      Result<bool> proven = handshake.advance();
      if (!proven && proven.error().native == ECONNRESET && handshake.is_connected()) {
        proven.error().detail = text("{}: it hung up", kImpostor);
      }
      was_dropped_ |= !proven && passed(handshake.began() + kHandshakeTime) &&
                      (proven.error().native == ECONNRESET || proven.error().native == EPIPE);
      if (proven.value_or(false) && request_.own_rank >= 0) {
        GW_TRY(handshake.announce(request_.own_rank));
      }
      return proven;
    }
    if (!passed(expiry_of(handshake))) return false;
    return fail(
        Error{.code = Code::kSystem,
              .detail = handshake.is_connected()
                            ? text("{}, or by a peer that is stopped: it said nothing", kImpostor)
                            : "silent, as behind a firewall",
              .native = ETIMEDOUT});
  }

  std::optional<Descriptor> race(Deadline pause) {
    while (!attempts_.empty() && !passed(pause) && check_interruption()) {
      std::vector<pollfd> watched;
      Deadline next = pause;
      for (const Attempt& attempt : attempts_) {
        watched.push_back(attempt.handshake.watch());
        next = std::min(next, expiry_of(attempt.handshake));
      }
      poll_until(watched, next);
      auto attempt = attempts_.begin();
      for (const pollfd& polled : watched) {
        const Result<bool> won = advance(attempt->handshake, polled);
        if (won && *won) return attempt->handshake.take_socket();
        if (!won) note(attempt->label, won.error());
        attempt = won ? std::next(attempt) : attempts_.erase(attempt);
      }
    }
    return std::nullopt;
  }

  const DialRequest& request_;
  const Deadline deadline_;
  const std::chrono::milliseconds time_for_silence_;
  std::list<Attempt> attempts_;
  std::vector<std::string> fates_;
  bool worth_repeating_ = false;
  bool met_silence_ = false;
  bool was_dropped_ = false;
  std::optional<Error> verdict_;
};

}  // namespace

Result<Connection> prove_key(Descriptor socket, const Key& key, std::optional<int> own_rank,
                             std::string other_end) {
  Handshake handshake =
      own_rank ? Handshake(std::move(socket), key)
               : Handshake(std::move(socket), [&](const KeyId& /*id*/) { return key; });
  while (true) {
    GW_ASSIGN(const bool proven, handshake.advance());
    if (proven) break;
    if (!poll_until(handshake.watch(), handshake.began() + kHandshakeTime)) {
      return fail(Code::kSystem, "{} said nothing", other_end);
    }
  }
  if (own_rank) GW_TRY(handshake.announce(*own_rank));
  return Connection(handshake.take_socket(), std::move(other_end));
}

Result<Dialled> dial(const DialRequest& request) {
  using std::chrono::milliseconds;
  const milliseconds allowed(milliseconds_until(request.deadline));
  Deadline deadline = request.deadline;
  std::string earlier_fates;
  for (milliseconds pause(2);; pause = std::min(pause * 3 / 2, milliseconds(100))) {
    Round round(request, deadline, allowed);
    if (auto socket = round.run()) {
      return Dialled{Connection(std::move(*socket), request.other_end), round.fates()};
    }
    GW_TRY(check_interruption());
    if (round.was_dropped() && request.waits_for_stopped) deadline = after(allowed);
    const bool hopeful = round.worth_repeating() || (request.may_start_late && !round.verdict());
    if (!hopeful || after(pause) >= deadline) {
      Error error = round.verdict().value_or(Error{
          .code = Code::kSystem, .detail = "", .native = round.met_silence() ? ETIMEDOUT : 0});
      error.detail = text("calling {}: {}", request.other_end, round.fates());
      // A round that the deadline cut short may have learnt less than the one before.
      if (passed(deadline) && !earlier_fates.empty() && earlier_fates != round.fates()) {
        error.detail += text("; and on the try before, {}", earlier_fates);
      }
      return fail(error);
    }
    earlier_fates = round.fates();
    poll_until(std::span<pollfd>(), after(pause));
    GW_TRY(check_interruption());
  }
}

}  // namespace gangway
