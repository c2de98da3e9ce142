#include "execute/gpu/launch_order.h"

namespace gangway {

Result<LaunchOrder> LaunchOrder::create() {
  LaunchOrder order;
  GW_ASSIGN(order.latest_, cuda::create_event());
  GW_ASSIGN(order.latest_in_capture_, cuda::create_event());
  return order;
}

Status LaunchOrder::begin(cuda::StreamHandle stream) {
  int state = cuda::kCaptureNone;
  std::uint64_t capture = 0;
  GW_TRY(GW_CUDA(cuStreamGetCaptureInfo, stream, &state, &capture, nullptr, nullptr, nullptr));
  capturing_ = state != cuda::kCaptureNone;
  if (capturing_) {
    if (std::exchange(last_capture_, capture) == capture) {
      return GW_CUDA(cuStreamWaitEvent, stream, latest_in_capture_.get(), 0);
    }
    return GW_CUDA(cuStreamWaitEvent, stream, latest_.get(), cuda::kEventExternal);
  }

  // By id, since handles are reused. Once there is a graph, it may have been replayed anywhere.
  unsigned long long id = 0;
  GW_TRY(GW_CUDA(cuStreamGetId, stream, &id));
  if (std::exchange(last_stream_, id) == id && !last_capture_) return {};
  return GW_CUDA(cuStreamWaitEvent, stream, latest_.get(), 0);
}

Status LaunchOrder::end(cuda::StreamHandle stream) {
  if (!capturing_) return GW_CUDA(cuEventRecordWithFlags, latest_.get(), stream, 0);
  GW_TRY(GW_CUDA(cuEventRecordWithFlags, latest_.get(), stream, cuda::kEventExternal));
  return GW_CUDA(cuEventRecordWithFlags, latest_in_capture_.get(), stream, 0);
}

}  // namespace gangway
