#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

#include "base/immovable.h"

namespace gangway {

// Rounds to nearest, keeps subnormals and raises no trap while it lives, whatever the program has
// chosen for this thread. Otherwise ranks could get different sums.
class DefaultRounding : Immovable {
 public:
#if defined(__x86_64__)
  // fesetenv would also save and load the x87 unit, which takes longer than a small call.
  DefaultRounding() { _mm_setcsr(_MM_MASK_MASK | (before_ & _MM_EXCEPT_MASK)); }
  ~DefaultRounding() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
#else
  DefaultRounding() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultRounding() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
#endif
};

}  // namespace gangway
