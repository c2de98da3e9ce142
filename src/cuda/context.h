#pragma once

#include <memory>

#include "cuda/device.h"

namespace gangway::cuda {

// A GPU and the context in which the program uses it. Owns neither.
struct Context {
  ContextHandle handle = nullptr;
  Device device;

  // The calling thread's, or as the CUDA runtime would choose: device 0's primary context.
  static Result<Context> current();
  static Result<Context> primary(Device device);
  // The calling thread's, or the first primary context that the program has made. Makes none.
  static Result<Context> in_use();
};

// A context's handle outlives a reset, and its id does not.
using ContextId = unsigned long long;
Result<ContextId> id_of(ContextHandle context);

// A primary context that is destroyed again, with all that is in it, unless others hold it too.
struct ContextReleaser {
  Device device;
  void operator()(ContextHandle /*handle*/) const {
    driver().cuDevicePrimaryCtxRelease(device.ordinal);
  }
};
using OwnedContext = std::unique_ptr<OpaqueContext, ContextReleaser>;

Result<OwnedContext> retain_context(Device device);

// Makes a context current on this thread for a while.
class ContextScope : Immovable {
 public:
  explicit ContextScope(ContextHandle wanted);
  ~ContextScope();

 private:
  ContextHandle before_ = nullptr;
  bool switched_ = false;
};

// A ContextScope in which allocating and waiting do not break the program's graph captures.
class SetupScope : Immovable {
 public:
  explicit SetupScope(ContextHandle wanted);
  ~SetupScope();

 private:
  ContextScope context_;
  int other_mode_ = kCaptureModeRelaxed;
};

}  // namespace gangway::cuda
