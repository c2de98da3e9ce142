#pragma once

#include <cstddef>

#include "base/deadline.h"
#include "base/error.h"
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

// Where a channel's slots live.
enum class Medium : std::uint8_t { kGpuMemory, kHostMemory };

// A rank's channels. The last two members are the worst of the whole communicator, so that every
// rank cuts a message in the same way.
struct Channels {
  Neighbourhood neighbourhood;
  Ports ports;
  std::size_t inbox_bytes = 0;
  Medium medium = Medium::kGpuMemory;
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

// Plans a call, in one hop if a rank then sends no more than `one_shot_bytes`. Leaves the cut.
inline Work plan_work(const Call& call, const Neighbourhood& neighbourhood,
                      std::size_t one_shot_bytes) {
  const bool small = call.collective.bytes() * neighbourhood.peers() <= one_shot_bytes;
  return {.input = call.input,
          .output = call.output,
          .cut = {},
          .reduction = Reduction::of(call.collective, neighbourhood.ranks()),
          .plan = plan_for(call.collective, neighbourhood,
                           small ? Goal::kFewestHops : Goal::kFewestBytes)};
}

inline Failure aborted() { return fail(Code::kInvalidUsage, "the communicator was aborted"); }

}  // namespace gangway
