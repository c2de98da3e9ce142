#include "comm/communicator.h"

#include "base/log.h"
#include "comm/health.h"

namespace gangway {

Communicator::~Communicator() {
  // After an abort our kernels end at once, but the program's own may be ahead of them.
  if (assembly_->executor->finishes_by(after(std::chrono::seconds(1))).value_or(true)) return;
  log(Level::kInfo, "a communicator's memory is kept, as its stream has not reached its last call");
  std::ignore = assembly_.release();
}

Status Communicator::check(const Call& call) const {
  using Kind = Collective::Kind;
  const Collective& collective = call.collective;
  if (collective.root < 0 || collective.root >= ranks()) {
    return fail(Code::kInvalidArgument, "root {} is not a rank from 0 to {}", collective.root,
                ranks() - 1);
  }
  constexpr std::size_t kLargestBytes = std::size_t{1} << 47;  // All of a process's addresses.
  const std::size_t shares = collective.counts_one_share() ? ranks() : 1;
  if (collective.count > kLargestBytes / size_of(collective.type) / shares) {
    return fail(Code::kInvalidArgument, "count {} is more than memory can hold", collective.count);
  }
  if (collective.count == 0) return {};
  const bool is_root = collective.root == rank();
  if (call.input == nullptr && (collective.kind != Kind::kBroadcast || is_root)) {
    return fail(Code::kInvalidArgument, "sendbuff is null");
  }
  if (call.output == nullptr && (collective.kind != Kind::kReduce || is_root)) {
    return fail(Code::kInvalidArgument, "recvbuff is null");
  }
  return {};
}

Status Communicator::run(const Call& call) {
  const std::lock_guard lock(running_);
  GW_TRY(health());
  if (call.collective.count == 0) return {};
  const Status status = assembly_->executor->run(call);
  return status ? status : fail_for_good(status.error());
}

Status Communicator::health() {
  if (!failed_) return assembly_->has_relay ? look_at_brokers() : Status();
  const std::lock_guard lock(failure_mutex_);
  return fail(failure_);
}

Status Communicator::look_at_brokers() {
  // It takes system calls, which a small collective cannot afford each time.
  constexpr auto kTimeBetweenLooks = std::chrono::milliseconds(50);
  const std::unique_lock lock(looking_, std::try_to_lock);
  if (!lock || !passed(next_look_)) return {};
  next_look_ = after(kTimeBetweenLooks);
  const Status status = check_brokers(*assembly_);
  return status ? status : fail_for_good(status.error());
}

Status Communicator::finish() {
  // In short waits, so that another thread's abort is noticed.
  while (true) {
    GW_TRY(health());
    const std::lock_guard lock(running_);
    GW_ASSIGN(const bool finished,
              assembly_->executor->finishes_by(after(std::chrono::milliseconds(10))));
    if (finished) return health();
  }
}

void Communicator::abort() {
  fail_for_good(aborted().value());
  assembly_->executor->abort();
}

Status Communicator::fail_for_good(const Error& error) {
  const std::lock_guard lock(failure_mutex_);
  if (!failed_) {
    failure_ = error;
    failed_ = true;
    tell_neighbours(*assembly_, error);
  }
  return fail(failure_);
}

}  // namespace gangway
