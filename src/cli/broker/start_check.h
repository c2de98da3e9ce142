#pragma once

#include <chrono>

#include "broker/report.h"

namespace gangway::cli {

// Tries a copy from each GPU to each, while another process runs a kernel on all of them. Each has
// `timeout` to arrive whole. It all happens in children, which take their contexts and any hung
// copy with them, so this process must not have started CUDA.
broker::StartCheck check_copies_beside_kernels(std::chrono::milliseconds timeout);

}  // namespace gangway::cli
