#include "execute/gpu/executor.h"

namespace gangway {

Result<GpuExecutor::Resources> GpuExecutor::Resources::create(const Gpu& gpu,
                                                              std::size_t state_bytes) {
  Resources resources;
  GW_ASSIGN(resources.order, LaunchOrder::create());
  GW_ASSIGN(resources.state, cuda::allocate_device(state_bytes));
  GW_TRY(cuda::zero(resources.state.get(), state_bytes, gpu.stream()));
  return resources;
}

Status GpuExecutor::run(const Call& call) {
  const cuda::ContextScope scope(gpu_.context().handle);
  GW_TRY(resources_.order.begin(call.stream));
  // Even half a call must be waited for before its channels go.
  const Status enqueued = enqueue(call);
  const Status recorded = resources_.order.end(call.stream);
  return enqueued ? recorded : enqueued;
}

Result<bool> GpuExecutor::finishes_by(Deadline deadline) {
  const cuda::SetupScope scope(gpu_.context().handle);
  return resources_.order.finishes_by(deadline);
}

}  // namespace gangway
