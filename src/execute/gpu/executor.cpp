#include "execute/gpu/executor.h"

#include "execute/gpu/launch_order.h"

namespace gangway {
namespace {

class GpuExecutor final : public Executor {
 public:
  GpuExecutor(const Gpu& gpu, int ranks, LaunchOrder order, std::unique_ptr<Launcher> launcher,
              std::unique_ptr<Launcher> for_large)
      : gpu_(gpu),
        ranks_(ranks),
        order_(std::move(order)),
        launcher_(std::move(launcher)),
        for_large_(std::move(for_large)) {}

  Status run(const Call& call) override {
    const cuda::ContextScope scope(gpu_.context().handle);
    GW_TRY(order_.begin(call.stream));
    // Even half a call must be waited for before its channels go.
    const Status enqueued = launcher_for(call.collective).enqueue(call);
    const Status recorded = order_.end(call.stream);
    return enqueued ? recorded : enqueued;
  }

  Result<bool> finishes_by(Deadline deadline) override {
    const cuda::SetupScope scope(gpu_.context().handle);
    return order_.finishes_by(deadline);
  }

  void abort() override {
    launcher_->abort();
    if (for_large_) for_large_->abort();
  }

 private:
  Launcher& launcher_for(const Collective& collective) const {
    const std::size_t bytes = collective.bytes() * (collective.counts_one_share() ? ranks_ : 1);
    return for_large_ && bytes > kLargestSmallMessage ? *for_large_ : *launcher_;
  }

  const Gpu& gpu_;
  const int ranks_;
  LaunchOrder order_;
  const std::unique_ptr<Launcher> launcher_;
  const std::unique_ptr<Launcher> for_large_;
};

}  // namespace

Result<std::unique_ptr<Executor>> make_gpu_executor(const Gpu& gpu, int ranks,
                                                    std::unique_ptr<Launcher> launcher,
                                                    std::unique_ptr<Launcher> for_large) {
  GW_ASSIGN(auto order, LaunchOrder::create());
  return std::make_unique<GpuExecutor>(gpu, ranks, std::move(order), std::move(launcher),
                                       std::move(for_large));
}

}  // namespace gangway
