#pragma once

#include <array>
#include <span>

#include "nccl/abi.h"

namespace gangway::test {

// The ways in which a correct program ends once its streams have finished.
enum class Ending {
  kDestroy,
  kFinalizeAndDestroy,
  kFinalizeAndExit,
  kAbort,
  kExit,
  kImmediateExit
};

inline constexpr std::array kEndingNames{
    "destroy", "finalize and destroy", "finalize and exit", "abort", "exit", "_exit"};
inline constexpr int kEndings = kEndingNames.size();

// The status is 1 if an expectation has failed.
[[noreturn]] void end_process(Ending ending, std::span<const nccl::Comm> comms);

}  // namespace gangway::test
