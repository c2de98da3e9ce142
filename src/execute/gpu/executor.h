#pragma once

#include <memory>

#include "execute/flush_list.h"
#include "execute/sendrecv/launcher.h"

namespace gangway {

// Puts stages on a stream, for one set of channels. Used with the context current, abort() apart.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  // The parts of a stage are enqueued in order, from 0, and each is far smaller than the GPU's
  // queue. True if there is another.
  virtual Result<bool> enqueue(const Stage& stage, std::uint64_t part,
                               cuda::StreamHandle stream) = 0;
  // As Executor::abort(), for waits that do not look at the host status.
  virtual void abort() {}
};

struct Launchers {
  cuda::DeviceMemory shared_state;
  ByScope<std::unique_ptr<Launcher>> of_scopes;
  SendRecvLauncher for_sendrecv;
  FlushList flushes;
  HostStatus host_status;
};

// Keeps the tasks in order.
Result<std::unique_ptr<Executor>> make_gpu_executor(const Gpu& gpu, const Schedule& schedule,
                                                    Launchers launchers);

}  // namespace gangway
