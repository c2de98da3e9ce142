#pragma once

#include "comm/resources.h"

// Freeing GPU memory waits for all of a process's kernels, and so for any other communicator that
// is stuck too. An abort cannot afford that, and leaves the memory for a later occasion.

namespace gangway {

// For every communicator that may come to run something.
void register_resources(const CommResources& resources);

// Whether any has a call on its way, which a dead rank could hold up until the program aborts.
bool any_is_busy();

// Ends its connections at once. Frees it, and any that were left earlier, as soon as that is safe.
void destroy_when_idle(OwnedResources resources, bool in_a_hurry);

}  // namespace gangway
