#pragma once

#include "comm/communicator.h"

// Communicators made from the ranks of another. The new rank 0 sends the others a fresh id, and the
// rest is an ordinary init.

namespace gangway {

// The parent's ranks, in their new order.
using Members = std::vector<int>;

inline constexpr int kNoColour = -1;

// Run by all of the parent's ranks, with the same `tag`. None for kNoColour.
Result<Members> agree_on_split(const Communicator& parent, const std::string& tag, int colour,
                               int key);

// Run by the members, with the same `tag`.
Result<InitRequest> prepare_child(const Communicator& parent, const std::string& tag,
                                  const Members& members);

}  // namespace gangway
