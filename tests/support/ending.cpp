#include "support/ending.h"

#include <gtest/gtest.h>
#include <unistd.h>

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
  std::fflush(nullptr);
  const int status = ::testing::Test::HasFailure() ? 1 : 0;
  if (ending == kImmediateExit) ::_exit(status);
  std::exit(status);
}

}  // namespace gangway::test
