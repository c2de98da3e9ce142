#include "rendezvous/session.h"

#include <unistd.h>

#include "base/log.h"
#include "rendezvous/dial.h"
#include "rendezvous/hosting.h"

namespace gangway {
namespace {

// The root keeps our deadline, and gets this much longer to say who is missing.
constexpr auto kGrace = std::chrono::seconds(2);

}  // namespace

Session::~Session() {
  if (!id_.preset || rank_ == 0) retire_root(id_);
}

Status Session::open() {
  if (!id_.preset || rank_ != 0) return {};
  Status hosted = host_preset_root(id_);
  root_knows_ = !hosted;
  return hosted;
}

Result<Reply> Session::ask(Request request, Deadline deadline) {
  if (!root_) {
    auto dialled = dial({id_.root, id_.key, rank_, "the root", deadline, id_.preset});
    if (!dialled && dialled.error().code == Code::kSystem) {
      return fail(cause::kRootUnreachable, "{}{}", id_.preset ? "rank 0 is missing; " : "",
                  dialled.error().detail);
    }
    if (!dialled) return fail(dialled.error());
    root_ = std::move(dialled->connection);
  }
  request.ranks = ranks_;
  request.sender = text("{} (PID {})", host_name(), ::getpid());
  request.patience_ms = milliseconds_until(deadline);
  // If the root has hung up, its reason is still there to be read.
  root_->send(request, deadline + kGrace);
  return root_->receive<Reply>(deadline + kGrace);
}

Result<std::vector<std::string>> Session::exchange(std::string contribution, bool last_round) {
  Request request;
  request.last_round = last_round;
  request.contribution = std::move(contribution);
  root_knows_ = true;
  GW_ASSIGN(Reply reply, ask(std::move(request), deadline()));
  if (reply.failure) return fail(reply.failure->open());
  if (std::cmp_not_equal(reply.contributions.size(), ranks_)) {
    return fail(Code::kRemote, "the root answered for {} ranks", reply.contributions.size());
  }
  root_knows_ = false;
  return std::move(reply.contributions);
}

Error Session::abandon(const Error& error) {
  if (std::exchange(root_knows_, true)) return error;
  Request request;
  request.failure = SentError::from(error);
  const Result<Reply> reply = ask(std::move(request), after(kGrace));
  const bool better_informed = error.cause == &cause::kPeerLost && reply && reply->failure;
  return better_informed ? reply->failure->open() : error;
}

}  // namespace gangway
