#pragma once

#include <string>

#include "cuda/driver.h"

namespace gangway::cuda {

// A GPU and the context in which the program uses it. Owns neither.
struct Context {
  ContextHandle handle = nullptr;
  int device = 0;

  // The calling thread's, or as the CUDA runtime would choose: device 0's primary context.
  static Result<Context> current();
  static Result<Context> primary(int device);

  Result<int> attribute(int which) const;
  Result<Uuid> uuid() const;
  Result<std::string> name() const;
};

Result<int> device_count();

// Makes a context current on this thread for a while.
class ContextScope {
 public:
  explicit ContextScope(ContextHandle wanted);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  ContextHandle before_ = nullptr;
  bool switched_ = false;
};

// A ContextScope in which allocating and waiting do not break the program's graph captures.
class SetupScope {
 public:
  explicit SetupScope(ContextHandle wanted);
  SetupScope(const SetupScope&) = delete;
  SetupScope& operator=(const SetupScope&) = delete;
  ~SetupScope();

 private:
  ContextScope context_;
  int other_mode_ = kCaptureModeRelaxed;
};

}  // namespace gangway::cuda
