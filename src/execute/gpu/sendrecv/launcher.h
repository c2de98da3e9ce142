#pragma once

#include "execute/gpu/launcher.h"
#include "execute/gpu/sendrecv/launch.h"

namespace gangway {

// Puts sends and receives on a stream as one polling kernel, under either GPU executor: a stream
// waits for one thing at a time, and no order of such waits is safe for every program.
//
// Where ranks take turns on a GPU, polling wastes a time slice. A pair there has a wake flag at
// each end, which the other raises after every change to a flag. A batch with one peer then runs in
// passes that do what is ready and end. Before each the stream waits for the wake flag and lowers
// it, and only the last pass, which seldom has anything left, polls.
class SendRecvLauncher {
 public:
  static Result<SendRecvLauncher> create(const LaunchSetup& setup);

  // Fails for a batch that is too large, before anything is enqueued.
  Status check(const SendRecvBatch& batch) const;
  Status enqueue(const SendRecvBatch& batch, cuda::StreamHandle stream);

 private:
  SendRecvLauncher(const LaunchSetup& setup, cuda::DeviceMemory work_buffer,
                   cuda::DeviceMemory pass_state)
      : setup_(setup), work_buffer_(std::move(work_buffer)), pass_state_(std::move(pass_state)) {}

  bool fits_small_kernel(const SendRecvBatch& batch) const;
  Status launch_small(const SendRecvBatch& batch, cuda::StreamHandle stream) const;
  Result<SendRecvLaunch> prepare(const SendRecvBatch& batch, cuda::StreamHandle stream);
  Status launch_in_passes(const SendRecvBatch& batch, SendRecvLaunch& launch,
                          cuda::StreamHandle stream) const;
  Status launch_pass(SendRecvLaunch& launch, cuda::StreamHandle stream) const;

  LaunchSetup setup_;
  cuda::DeviceMemory work_buffer_;
  cuda::DeviceMemory pass_state_;
  std::vector<std::byte> list_;
};

}  // namespace gangway
