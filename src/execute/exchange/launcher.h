#pragma once

#include "execute/exchange/launch.h"
#include "execute/executor.h"
#include "execute/gpu/gpu.h"

namespace gangway {

// Puts sends and receives on a stream as one polling kernel, under either GPU executor: a stream
// waits for one thing at a time, and no order of such waits is safe for every program.
//
// Where ranks take turns on a GPU, polling wastes a time slice. A pair there has a bell at each
// end, which the other rings after every change to a flag. An exchange with one peer then runs in
// passes that do what is ready and end. Before each the stream waits for the bell and lowers it,
// and only the last, which seldom has anything left, polls.
class ExchangeLauncher {
 public:
  static Result<ExchangeLauncher> create(const Gpu& gpu, std::uint32_t blocks, Oversight oversight);

  // Refuses an exchange that is too large, before anything is enqueued.
  Status check(const Exchange& exchange) const;
  Status enqueue(const Exchange& exchange, cuda::StreamHandle stream);

 private:
  ExchangeLauncher(const Gpu& gpu, std::uint32_t blocks, Oversight oversight,
                   cuda::DeviceMemory stash, cuda::DeviceMemory pass_state)
      : gpu_(gpu),
        blocks_(blocks),
        oversight_(oversight),
        stash_(std::move(stash)),
        pass_state_(std::move(pass_state)) {}

  bool fits_postcards(const Exchange& exchange) const;
  Status launch_postcards(const Exchange& exchange, cuda::StreamHandle stream) const;
  Result<ExchangeLaunch> prepare(const Exchange& exchange, cuda::StreamHandle stream);
  Status launch_in_passes(const Exchange& exchange, ExchangeLaunch& launch,
                          cuda::StreamHandle stream) const;
  Status launch_pass(ExchangeLaunch& launch, cuda::StreamHandle stream) const;

  const Gpu& gpu_;
  std::uint32_t blocks_;
  Oversight oversight_;
  cuda::DeviceMemory stash_;
  cuda::DeviceMemory pass_state_;
  std::vector<std::byte> list_;
};

}  // namespace gangway
