#pragma once

#include "execute/executor.h"
#include "execute/gpu/gpu.h"
#include "execute/gpu/state.h"

namespace gangway {

// Puts sends and receives on a stream as one polling kernel, under either GPU executor: a stream
// waits for one thing at a time, and no order of such waits is safe for every program.
class ExchangeLauncher {
 public:
  static Result<ExchangeLauncher> create(const Gpu& gpu, std::uint32_t blocks, Oversight oversight);

  // Refuses an exchange that is too large, before anything is enqueued.
  Status check(const Exchange& exchange) const;
  Status enqueue(const Exchange& exchange, cuda::StreamHandle stream);

 private:
  ExchangeLauncher(const Gpu& gpu, std::uint32_t blocks, Oversight oversight,
                   cuda::DeviceMemory stash)
      : gpu_(gpu), blocks_(blocks), oversight_(oversight), stash_(std::move(stash)) {}

  Status launch_flows(const Exchange& exchange, cuda::StreamHandle stream);

  const Gpu& gpu_;
  std::uint32_t blocks_;
  Oversight oversight_;
  cuda::DeviceMemory stash_;
  std::vector<std::byte> list_;
};

}  // namespace gangway
