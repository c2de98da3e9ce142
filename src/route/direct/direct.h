#pragma once

#include "route/route.h"

// `direct`: an inbox lies in its owner's GPU memory, and the peer's kernels write into it.

namespace gangway {

Result<std::vector<std::unique_ptr<Method>>> direct_methods(const Pair& pair);

std::unique_ptr<Method> make_same_process_method();
std::unique_ptr<Method> make_descriptor_method();
std::unique_ptr<Method> make_legacy_ipc_method();
std::unique_ptr<Method> make_fabric_method();

// Names the cause of the driver's refusal to map the peer's memory.
Error mapping_refusal(const Identity& self, const Identity& other, Error error);

// The same for a legacy IPC handle, which has one more way to fail.
Error legacy_refusal(const Identity& self, const Identity& other, Error error);

}  // namespace gangway
