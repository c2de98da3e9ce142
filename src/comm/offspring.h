#pragma once

#include "comm/setup.h"

// Communicators made from the ranks of another. The new rank 0 sends the others a fresh id, and the
// rest is an ordinary init.

namespace gangway {

// The parent's ranks, in their new order.
using Members = std::vector<int>;

inline constexpr int kNoColour = -1;

// Run by all of the parent's ranks, with the same `topic`. None for kNoColour.
Result<Members> agree_on_split(Assembly& parent, const std::string& topic, int colour, int key);

// Run by the members, with the same `topic`.
Result<InitRequest> conceive(Assembly& parent, const std::string& topic, const Members& members);

}  // namespace gangway
