#include "execute/gpu/executor.h"

#include <algorithm>

#include "execute/gpu/launch_order.h"

namespace gangway {
namespace {

class GpuExecutor final : public Executor {
 public:
  GpuExecutor(const Gpu& gpu, const Schedule& schedule, LaunchOrder order, Launchers launchers)
      : gpu_(gpu),
        schedule_(schedule),
        order_(std::move(order)),
        launchers_(std::move(launchers)) {}

  Status run(const Task& task) override {
    GW_TRY(launchers_.for_exchanges.check(task.exchange));
    streams_.clear();
    for (const Call& call : task.calls) {
      if (std::ranges::count(streams_, call.stream) == 0) streams_.push_back(call.stream);
    }
    const cuda::ContextScope scope(gpu_.context().handle);
    GW_TRY(order_.begin(streams_));
    // Even half a task must be waited for before its channels go.
    Status status = enqueue(task, streams_.front());
    keep_first_error(status, order_.end(streams_));
    return status;
  }

  bool has_captured() const override { return order_.has_captured(); }

  Result<bool> finishes_by(Deadline deadline) override {
    const cuda::SetupScope scope(gpu_.context().handle);
    return order_.finishes_by(deadline);
  }

  void abort() override {
    for (const auto& launcher : launchers_.of_teams) {
      if (launcher) launcher->abort();
    }
  }

 private:
  Status enqueue(const Task& task, cuda::StreamHandle stream) {
    for (const Call& call : task.calls) {
      for (const Stage& stage : stages_of(call, schedule_)) {
        GW_TRY(launchers_.of_teams[stage.team]->enqueue(stage, stream));
      }
    }
    return launchers_.for_exchanges.enqueue(task.exchange, stream);
  }

  const Gpu& gpu_;
  const Schedule schedule_;
  LaunchOrder order_;
  Launchers launchers_;
  std::vector<cuda::StreamHandle> streams_;
};

}  // namespace

Result<std::unique_ptr<Executor>> make_gpu_executor(const Gpu& gpu, const Schedule& schedule,
                                                    Launchers launchers) {
  GW_ASSIGN(auto order, LaunchOrder::create());
  return std::make_unique<GpuExecutor>(gpu, schedule, std::move(order), std::move(launchers));
}

}  // namespace gangway
