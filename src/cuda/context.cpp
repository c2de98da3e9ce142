#include "cuda/context.h"

namespace gangway::cuda {

Result<Context> Context::current() {
  GW_TRY(load_driver());
  Context context;
  GW_TRY(GW_CUDA(cuCtxGetCurrent, &context.handle));
  if (context.handle == nullptr) return primary(0);
  GW_TRY(GW_CUDA(cuCtxGetDevice, &context.device));
  return context;
}

Result<Context> Context::primary(int device) {
  GW_TRY(load_driver());
  // Never released, like the runtime's own reference: the program's buffers live in it.
  Context context{.device = device};
  GW_TRY(GW_CUDA(cuDevicePrimaryCtxRetain, &context.handle, device));
  return context;
}

Result<int> Context::attribute(int which) const {
  int value = 0;
  GW_TRY(GW_CUDA(cuDeviceGetAttribute, &value, which, device));
  return value;
}

Result<Uuid> Context::uuid() const {
  Uuid value{};
  GW_TRY(GW_CUDA(cuDeviceGetUuid, &value, device));
  return value;
}

Result<std::string> Context::name() const {
  std::array<char, 128> value{};
  GW_TRY(GW_CUDA(cuDeviceGetName, value.data(), static_cast<int>(value.size()) - 1, device));
  return value.data();
}

Result<int> device_count() {
  GW_TRY(load_driver());
  int count = 0;
  GW_TRY(GW_CUDA(cuDeviceGetCount, &count));
  return count;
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
