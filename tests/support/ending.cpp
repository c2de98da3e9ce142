#include "support/ending.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace {
bool ends_with_endpoints_open = false;
}  // namespace

// UCX keeps its endpoints in mappings that LeakSanitizer does not search, so what an open one
// points to looks lost.
// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier): the sanitizer looks for this name.
extern "C" int __lsan_is_turned_off() { return ends_with_endpoints_open ? 1 : 0; }

// At exit, UCX destroys a lock that its own thread still uses.
// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier): the sanitizer looks for this name.
extern "C" const char* __tsan_default_suppressions() { return "race_top:pthread_rwlock_destroy"; }

namespace gangway::test {

void end_process(Ending ending, std::span<const nccl::Comm> comms) {
  using enum Ending;
  for (nccl::Comm comm : comms) {
    if (ending == kFinalizeAndDestroy || ending == kFinalizeAndExit) {
      EXPECT_EQ(nccl::ncclCommFinalize(comm), nccl::kSuccess) << nccl::ncclGetLastError(comm);
    }
    if (ending == kFinalizeAndDestroy || ending == kDestroy) {
      EXPECT_EQ(nccl::ncclCommDestroy(comm), nccl::kSuccess);
    }
    if (ending == kAbort) {
      EXPECT_EQ(nccl::ncclCommAbort(comm), nccl::kSuccess);
    }
  }
  ends_with_endpoints_open = ending != kDestroy && ending != kFinalizeAndDestroy;
  std::fflush(nullptr);
  const int status = ::testing::Test::HasFailure() ? 1 : 0;
  if (ending == kImmediateExit) ::_exit(status);
  std::exit(status);
}

}  // namespace gangway::test
