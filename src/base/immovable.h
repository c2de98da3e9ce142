#pragma once

namespace gangway {

// The base of a class that cannot be copied or moved, because a thread or another object holds its
// address, or because its destructor undoes something.
class Immovable {
 public:
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
};

}  // namespace gangway
