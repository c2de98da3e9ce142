#pragma once

#include <memory>
#include <optional>

#include "comm/assembly.h"
#include "rendezvous/unique_id.h"

namespace gangway {

struct InitRequest {
  UniqueId id;
  int rank = 0;
  int ranks = 1;
  // Chosen on the calling thread. An error is reported to the other ranks like any later one.
  Result<std::optional<cuda::Context>> gpu;
};

// Returns on every rank with a working assembly, or on every rank with an error.
Result<std::unique_ptr<Assembly>> assemble(const InitRequest& request);

}  // namespace gangway
