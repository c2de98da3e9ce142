#pragma once

#include <exception>

namespace gangway::preload {

// For a hook that returns a status of UCX's or of UCC's.
template <class Body>
auto guarded(const Body& body) noexcept -> decltype(body()) {
  constexpr int kNoMemory = -4;  // In both.
  try {
    return body();
  } catch (const std::exception&) {
    return kNoMemory;
  }
}

}  // namespace gangway::preload
