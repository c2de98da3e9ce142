#pragma once

#include <compare>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/deadline.h"
#include "base/error.h"
#include "channel/fifo.h"
#include "channel/view.h"
#include "cuda/api.h"
#include "execute/schedule.h"
#include "execute/work.h"
#include "plan/planner.h"

namespace gangway {

struct Call {
  Collective collective;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  cuda::StreamHandle stream = nullptr;
  Factor factor{};
};

// A link on `net`, which a task that uses it must flush before it ends.
struct Flush {
  FlushSignals* signals;
  int rank;

  auto operator<=>(const Flush&) const = default;
};

// Sends and receives that make progress side by side.
struct SendRecvBatch {
  struct LocalCopy {
    std::byte* to;
    const std::byte* from;
    std::size_t bytes;
  };

  std::vector<FifoWork> works;
  std::vector<Message> messages;
  std::vector<LocalCopy> copies;
  std::vector<ProxyProgress*> proxies;
  std::vector<Flush> flushes;
};

// What one communicator runs as a whole: a call, or its share of a group.
struct Task {
  std::span<const Call> calls;  // Those with a plan and at least one element run in order.
  const SendRecvBatch& batch;   // Stands for the others, and comes after them.
};

// One scope's channels on one rank, by port. So that every rank cuts a message in the same way,
// `inbox_bytes` is the least in the whole scope, and `traits` are those of its last Medium.
struct Channels {
  Neighbourhood neighbourhood;
  std::size_t inbox_bytes = 0;
  ChannelTraits traits{};
  bool only_large = false;  // Small messages have other channels.
  std::array<ChannelView, kMaxPorts> views{};
  Ports ports{};  // What a kernel needs of the views.

  void attach(int port, int rank, const ChannelView& view) {
    views.at(port) = view;
    ports.inbox.at(port) = view.inbox;
    ports.outbox.at(port) = view.outbox;
    ports.rank.at(port) = static_cast<std::uint16_t>(rank);
  }
};

// How far a task has been enqueued. Every rank counts alike, and no part waits for a part of
// another rank's that has a later position.
struct Position {
  std::uint64_t collective = 0;  // Of all that the communicator has run.
  std::uint32_t stage = 0;
  std::uint64_t part = 0;

  auto operator<=>(const Position&) const = default;
};

// Runs tasks on channels, one after another. Only the last two methods may be called beside
// another.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  virtual Status run(const Task& task) = 0;
  // The same in parts that each fit the GPU's queue, for a thread that has several ranks to keep in
  // step. Call it with the same task until it fails or gives no position, and nothing else between.
  virtual Result<std::optional<Position>> run_part(const Task& task) {
    return run(task).map([] { return std::optional<Position>(); });
  }
  // Whether any task went into a graph.
  virtual bool has_captured() const { return false; }

  // Whether every task so far has ended by then.
  virtual Result<bool> finishes_by(Deadline deadline) = 0;

  // Ends every wait, now and later, once the host status says that the program has aborted. No peer
  // is sent anything that an ended wait left unfinished.
  virtual void abort() = 0;
};

// None for a call without a plan, or without elements.
inline Stages stages_of(const Call& call, const Schedule& schedule) {
  if (!call.collective.has_plan() || call.collective.count == 0) return {};
  return schedule.stages_of(call.collective, call.input, call.output, call.factor);
}

// One hop, if a rank then sends no more than `one_shot_bytes`.
inline Goal goal_for(const Collective& collective, const Channels& channels,
                     std::size_t one_shot_bytes) {
  const int peers = channels.neighbourhood.peers();
  if (channels.traits.medium == Medium::kNetwork)
    one_shot_bytes = peers == 1 ? SIZE_MAX : kOneShotNetBytes;
  return collective.bytes() * peers <= one_shot_bytes ? Goal::kFewestHops : Goal::kFewestBytes;
}

inline Work work_of(const Stage& stage, const Plan& plan, const CutLimits& limits) {
  return {stage.input, stage.output, cut_message(stage.collective, plan, limits), stage.reduction,
          stage.signature};
}

inline Failure aborted() {
  return fail(
      Error{.code = Code::kInvalidUsage, .detail = "the communicator was aborted", .shown = true});
}

}  // namespace gangway
