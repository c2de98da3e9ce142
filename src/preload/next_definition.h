#pragma once

namespace gangway::preload {

// The function that `caller` would have reached by this name if we were not preloaded. Null if no
// loaded library has one.
void* next_definition(const char* name, const void* caller);

}  // namespace gangway::preload
