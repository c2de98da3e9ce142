#pragma once

#include "base/error.h"

// What `gangway run --check` can find. The ids are public and never change meaning.

namespace gangway::cli::check {

// Faults.

inline constexpr Cause kNcclStatic{
    "nccl-linked-statically", Code::kInvalidUsage,
    "NCCL is linked in statically, so a preload cannot replace it",
    "use a build that links libnccl.so.2: link with -lnccl instead of -lnccl_static, or build "
    "PyTorch with USE_SYSTEM_NCCL=1 and USE_STATIC_NCCL=0"};
inline constexpr Cause kSymbolMissing{
    "nccl-symbol-missing", Code::kInvalidUsage,
    "the program needs NCCL calls that this gangway does not export",
    "upgrade gangway, or use a build of the program made for an older NCCL"};
inline constexpr Cause kProgramStatic{
    "program-static", Code::kInvalidUsage,
    "the program is fully static, so nothing is preloaded into it",
    "link it dynamically; if it only starts another program, check that one"};
inline constexpr Cause kProgramPrivileged{
    "program-privileged", Code::kInvalidUsage,
    "the program gains privileges when it starts, so the loader ignores the preload",
    "run a copy without them; if it only starts another program, put `gangway run` after it"};
inline constexpr Cause kOtherArchitecture{
    "program-other-architecture", Code::kInvalidUsage,
    "the program is for another architecture than gangway's library",
    "use a gangway and a program that were built for the same one"};

// Notes.

inline constexpr Cause kWeakSymbolMissing{
    "nccl-weak-symbol-missing", Code::kInvalidUsage,
    "the program would use NCCL calls that this gangway does not export, but loads without them",
    "none, unless you need the feature behind them: then upgrade gangway"};
inline constexpr Cause kLibraryNotRead{
    "library-not-read", Code::kSystem, "a library could not be read, so the check is incomplete",
    "check where the job runs, with the job's LD_LIBRARY_PATH; reinstall a damaged file"};
inline constexpr Cause kNoSignOfNccl{
    "no-sign-of-nccl", Code::kInvalidUsage,
    "there is no sign of NCCL, though the program may open it later or start another that does",
    "if it is a launcher or a shell script, check the program that it starts; otherwise run it, "
    "and `gangway run` warns if it never calls gangway"};

}  // namespace gangway::cli::check
