#include "rendezvous/dial.h"

#include <algorithm>
#include <list>
#include <optional>

#include "base/interruption.h"
#include "rendezvous/handshake.h"

namespace gangway {
namespace {

// Of each address over the next, so that of those that work the earliest wins.
constexpr auto kHeadStart = std::chrono::milliseconds(20);

// One try at every address.
class Round {
 public:
  explicit Round(const DialRequest& request) : request_(request) {}

  std::optional<Descriptor> run() {
    if (!request_.only_tcp) {
      if (auto socket = try_unix_sockets()) return socket;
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
      } else {
        note("", address.error());
      }
      if (auto socket = race(kNever)) return socket;
    }
    return std::nullopt;
  }

  void note(const std::string& label, const Error& error) {
    const int number = error.native;
    worth_repeating_ |=
        number == ECONNRESET || number == EPIPE || number == EAGAIN || number == ETIMEDOUT;
    if (error.cause != nullptr || error.code == Code::kExhausted) verdict_ = error;
    fates_.push_back(label.empty() ? error.detail : text("{}: {}", label, error.detail));
  }

  void start(const SocketAddress& address) {
    auto socket = open_socket(address.family());
    if (!socket) return note(address.label, socket.error());
    if (::connect(socket->get(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
      return note("", fail_errno(address.label).value());
    }
    attempts_.push_back(
        {address.label, Handshake(Handshake::Role::kCaller, std::move(*socket), request_.key)});
  }

  Result<bool> advance(Handshake& handshake, const pollfd& polled) const {
    if (polled.revents != 0) {
      Result<bool> proven = handshake.advance();
      if (!proven && proven.error().native == ECONNRESET && handshake.is_connected()) {
        proven.error().detail = text("{}: it hung up", kImpostor);
      }
      if (proven.value_or(false) && request_.own_rank >= 0) {
        GW_TRY(handshake.announce(request_.own_rank));
      }
      return proven;
    }
    if (!passed(std::min(handshake.deadline(), request_.deadline))) return false;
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
      for (const Attempt& attempt : attempts_) watched.push_back(attempt.handshake.watch());
      poll_until(watched,
                 std::min({attempts_.front().handshake.deadline(), request_.deadline, pause}));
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
  std::list<Attempt> attempts_;
  std::vector<std::string> fates_;
  bool worth_repeating_ = false;
  std::optional<Error> verdict_;
};

}  // namespace

Result<Dialled> dial(const DialRequest& request) {
  using std::chrono::milliseconds;
  std::string earlier_fates;
  for (milliseconds pause(2);; pause = std::min(pause * 3 / 2, milliseconds(100))) {
    Round round(request);
    if (auto socket = round.run()) {
      return Dialled{Connection(std::move(*socket), request.other_end), round.fates()};
    }
    const bool hopeful = round.worth_repeating() || (request.may_start_late && !round.verdict());
    if (!hopeful || after(pause) >= request.deadline) {
      Error error = round.verdict().value_or(Error{.code = Code::kSystem, .detail = ""});
      error.detail = text("calling {}: {}", request.other_end, round.fates());
      // A round that the deadline cut short may have learnt less than the one before.
      if (passed(request.deadline) && !earlier_fates.empty() && earlier_fates != round.fates()) {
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
