#include "cuda/context.h"

namespace gangway::cuda {

Result<Context> Context::current() {
  GW_TRY(load_driver());
  Context context;
  GW_TRY(GW_CUDA(cuCtxGetCurrent, &context.handle));
  if (context.handle == nullptr) return primary({0});
  GW_TRY(GW_CUDA(cuCtxGetDevice, &context.device.ordinal));
  return context;
}

Result<Context> Context::primary(Device device) {
  GW_ASSIGN(auto context, retain_context(device));
  // Never released, like the runtime's own reference: the program's buffers live in it.
  return Context{context.release(), device};
}

Result<Context> Context::in_use() {
  GW_TRY(load_driver());
  ContextHandle of_thread = nullptr;
  GW_TRY(GW_CUDA(cuCtxGetCurrent, &of_thread));
  if (of_thread != nullptr) return current();
  GW_ASSIGN(const int count, device_count());
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    unsigned flags = 0;
    int is_active = 0;
    GW_TRY(GW_CUDA(cuDevicePrimaryCtxGetState, ordinal, &flags, &is_active));
    if (is_active != 0) return primary({ordinal});
  }
  return fail(cause::kNoGpu, "the program has not used one");
}

Result<ContextId> id_of(ContextHandle context) {
  ContextId id = 0;
  GW_TRY(GW_CUDA(cuCtxGetId, context, &id));
  return id;
}

Result<OwnedContext> retain_context(Device device) {
  GW_TRY(load_driver());
  ContextHandle handle = nullptr;
  GW_TRY(GW_CUDA(cuDevicePrimaryCtxRetain, &handle, device.ordinal));
  return OwnedContext(handle, {device});
}

// A failure to switch needs no report of its own: the next call in the scope fails with it.
ContextScope::ContextScope(ContextHandle wanted) {
  driver().cuCtxGetCurrent(&before_);
  switched_ = before_ != wanted && driver().cuCtxSetCurrent(wanted) == kSuccess;
}

ContextScope::~ContextScope() {
  if (switched_) driver().cuCtxSetCurrent(before_);
}

SetupScope::SetupScope(ContextHandle wanted) : context_(wanted) {
  driver().cuThreadExchangeStreamCaptureMode(&other_mode_);
}

SetupScope::~SetupScope() { driver().cuThreadExchangeStreamCaptureMode(&other_mode_); }

}  // namespace gangway::cuda
