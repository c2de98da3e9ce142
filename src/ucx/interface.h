#pragma once

#include "ucx/memory_domain.h"

// UCX's interface: our transport as one worker has it. It offers gets and puts of GPU memory and
// nothing else, so TCP, RDMA or shared memory stays the lane for wire-up and notifications.

namespace gangway::ucx {

void add_interface(Component& component);

}  // namespace gangway::ucx
