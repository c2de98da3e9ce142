#pragma once

#include <unistd.h>

#include "cli/bench/library.h"
#include "cli/process/child.h"

namespace gangway::cli {

// Passes a unique id from rank 0 to the other ranks forked from the process that opened `pipe`.
// Each rank calls it once per id, and all must have one id before rank 0 makes the next.
inline Result<nccl::Id> share_id(const Library& library, const Pipe& pipe, int rank, int ranks) {
  nccl::Id id{};
  if (rank != 0) {
    GW_TRY(check_errno(::read(pipe.read_end.get(), id.data(), id.size()), "receiving the id"));
    return id;
  }
  GW_TRY(library.check(library.ncclGetUniqueId(&id)));
  for (int other = 1; other < ranks; ++other) {
    GW_TRY(check_errno(::write(pipe.write_end.get(), id.data(), id.size()), "sending the id"));
  }
  return id;
}

}  // namespace gangway::cli
