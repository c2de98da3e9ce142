#include "route/relay/client.h"

#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/interruption.h"
#include "base/log.h"
#include "base/settings.h"
#include "socket/endpoint.h"

namespace gangway {
namespace {

// A broker sees all that it relays, so not just anybody may put one in our way.
Status check_owner(const Descriptor& socket, const SocketAddress& address) {
  struct stat directory {};
  GW_TRY(check_errno(::fstat(address.directory.get(), &directory), address.label));
  GW_ASSIGN(const uid_t owner, uid_of_peer(socket));
  if ((directory.st_mode & S_IWOTH) == 0 || owner == 0 || owner == ::geteuid() ||
      owner == directory.st_uid) {
    return {};
  }
  return fail(Code::kSystem,
              "{}: anybody may write there, and the broker's uid {} is not root's, ours or the "
              "directory's",
              address.label, owner);
}

Result<Descriptor> connect_in(const std::string& directory, Deadline deadline) {
  GW_ASSIGN(const auto address, file_address(directory, kBrokerSocketFile));
  GW_ASSIGN(auto socket, open_socket(AF_UNIX));
  while (::connect(socket.get(), address.get(), address.size) != 0) {
    const bool queue_is_full = errno == EAGAIN;
    if (!queue_is_full || passed(deadline)) {
      return fail_errno(text("{}/{}", directory, kBrokerSocketFile));
    }
    GW_TRY(check_interruption());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  GW_TRY(check_owner(socket, address));
  return socket;
}

}  // namespace

std::vector<std::string> broker_directories() {
  const std::string chosen = setting::kDirectory.value();
  if (chosen.empty() || chosen == kSystemDirectory) return {kSystemDirectory};
  return {chosen, kSystemDirectory};
}

std::string client_label(int rank) {
  return text("rank {} on {}, PID {}", rank, host_name().substr(0, kLongestLabel / 2), ::getpid());
}

Result<BrokerClient> BrokerClient::connect(Deadline deadline,
                                           const std::vector<std::string>& directories) {
  std::vector<std::string> failures;
  for (const std::string& directory : directories) {
    auto socket = connect_in(directory, deadline);
    if (socket) return BrokerClient(std::move(*socket), directory);
    if (socket.error().code == Code::kExhausted) return fail(socket.error());
    const bool is_absent = socket.error().native == ENOENT;
    failures.push_back(is_absent ? text("there is no {}/{}", directory, kBrokerSocketFile)
                                 : socket.error().detail);
  }
  return fail(cause::kBrokerAbsent, "{}", join(failures, "; "));
}

Result<std::string> BrokerClient::ask(const BrokerRequest& request, Deadline deadline,
                                      const Descriptor* attached, Descriptor* received) const {
  tell(request, deadline, attached);
  return hear(deadline, received);
}

// A broker that has hung up may have said why first, so a failure here is left to the reading.
void BrokerClient::tell(const BrokerRequest& request, Deadline deadline,
                        const Descriptor* attached) const {
  connection_.send(BrokerFrame::of(request), deadline, attached);
}

Result<std::string> BrokerClient::hear(Deadline deadline, Descriptor* received) const {
  auto reply =
      connection_.receive<BrokerFrame>(deadline, received).and_then([](const BrokerFrame& frame) {
        return frame.open<BrokerReply>();
      });
  if (reply && !reply->failure) return std::move(reply->body);
  const Error error = reply ? reply->failure->open() : reply.error();
  if (!reply && error.code == Code::kExhausted) return fail(error);
  const bool is_refusal = error.cause != nullptr && error.cause->code == Code::kSystem;
  return fail(is_refusal ? *error.cause : cause::kBrokerRefused, "{}", error.detail);
}

Status BrokerClient::health() const {
  if (!poll_until(connection_.watch(), Clock::now())) return {};
  const auto last_words = hear(after(std::chrono::seconds(1)), nullptr);
  return fail(cause::kBrokerLost, "{}",
              last_words ? "the broker spoke out of turn" : last_words.error().detail);
}

}  // namespace gangway
