#pragma once

#include "base/loaded_libraries.h"

namespace gangway::preload {

// Loads the library of transfers, which lies beside this one. Null if the build lacks that
// function, as one without UCX's headers does.
template <class Function>
Function* transfer_function(const char* name) {
  static const char in_this_library = 0;
  return reinterpret_cast<Function*>(
      function_beside(&in_this_library, "libgangway-transfer.so", name));
}

}  // namespace gangway::preload
