#pragma once

#include "tensorpipe/abi.h"

namespace gangway::tensorpipe {

// The stock cuda_ipc channel aborts if NVML does not list a peer's GPU, and fails if the peer has
// another /dev/shm. This declines such peers, and TensorPipe then copies through the host.
std::shared_ptr<abi::Context> guard(std::shared_ptr<abi::Context> stock);

// Declines every peer. TensorPipe calls nothing of it that takes a string.
std::shared_ptr<abi::Context> unviable_context();

}  // namespace gangway::tensorpipe
