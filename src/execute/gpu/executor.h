#pragma once

#include <memory>

#include "execute/exchange/launcher.h"

namespace gangway {

// Puts stages on a stream, for one set of channels. Used with the context current, abort() apart.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  virtual Status enqueue(const Stage& stage, cuda::StreamHandle stream) = 0;
  // As Executor::abort(), for waits that do not look at the board.
  virtual void abort() {}
};

struct Launchers {
  cuda::DeviceMemory shared_state;
  ByTeam<std::unique_ptr<Launcher>> of_teams;
  ExchangeLauncher for_exchanges;
};

// Keeps the tasks in order.
Result<std::unique_ptr<Executor>> make_gpu_executor(const Gpu& gpu, const Schedule& schedule,
                                                    Launchers launchers);

}  // namespace gangway
