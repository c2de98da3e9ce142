#pragma once

#include "base/immovable.h"

namespace gangway {

// Keeps descriptors 0 to 2 from being given out while it lasts. A daemon may have closed them, and
// a socket that took number 2 would send every log line of the process to a peer.
//
// Each closed one holds a placeholder, on which reads and writes fail as they did before. The last
// of these objects to end closes the placeholders again.
class StandardDescriptorGuard : Immovable {
 public:
  StandardDescriptorGuard();
  ~StandardDescriptorGuard();
};

}  // namespace gangway
