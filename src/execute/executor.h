#pragma once

#include <cstddef>

#include "base/deadline.h"
#include "base/error.h"
#include "channel/doorbells.h"
#include "cuda/api.h"
#include "execute/work.h"
#include "plan/planner.h"

namespace gangway {

struct Call {
  Collective collective;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  cuda::StreamHandle stream = nullptr;
};

// Where a channel's slots live: in the receiver's GPU, in host memory, or in both ranks' GPUs.
enum class Medium : std::uint8_t { kGpuMemory, kHostMemory, kRelay };

// A rank's channels. `inbox_bytes` is the least and `medium` the last of the whole communicator, so
// that every rank cuts a message in the same way.
struct Channels {
  Neighbourhood neighbourhood;
  Ports ports{};
  std::size_t inbox_bytes = 0;  // On a relay, of the inbox and the outbox together.
  Medium medium = Medium::kGpuMemory;
  std::array<Doorbells*, kMaxPorts> doorbells{};  // Of the relayed ports.
  bool only_large = false;                        // Small messages have other channels.
};

// Runs calls on channels, one after another. Only abort() may be called beside another method.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  // For a call of at least one element.
  virtual Status run(const Call& call) = 0;

  // Whether every call so far has ended by then.
  virtual Result<bool> finishes_by(Deadline deadline) = 0;

  // Ends every wait, now and later. No peer is sent anything that an ended wait left unfinished.
  virtual void abort() = 0;
};

// One hop, if a rank then sends no more than `one_shot_bytes`.
inline Goal goal_for(const Collective& collective, const Neighbourhood& neighbourhood,
                     std::size_t one_shot_bytes) {
  const bool small = collective.bytes() * neighbourhood.peers() <= one_shot_bytes;
  return small ? Goal::kFewestHops : Goal::kFewestBytes;
}

inline Work work_of(const Call& call, const Neighbourhood& neighbourhood, const Plan& plan,
                    const CutLimits& limits) {
  return {call.input, call.output, cut_message(call.collective, plan, limits),
          Reduction::of(call.collective, neighbourhood.ranks())};
}

inline Failure aborted() { return fail(Code::kInvalidUsage, "the communicator was aborted"); }

}  // namespace gangway
