#pragma once

#include <memory>

#include "comm/communicator.h"
#include "nccl/types.h"

// The program's ncclComm_t values. They are never reused or dereferenced, so a stale one is an
// error and not a crash, and a call in progress keeps its communicator alive through an abort.

namespace gangway::nccl {

// A handle exists from the start of init, and has a communicator once init has succeeded.
Comm reserve_handle();
void fill_handle(Comm handle, std::shared_ptr<Communicator> communicator);

Result<std::shared_ptr<Communicator>> communicator_of(Comm handle);

// Ends a handle. The communicator is null if it never had one.
Result<std::shared_ptr<Communicator>> release_handle(Comm handle);

}  // namespace gangway::nccl
