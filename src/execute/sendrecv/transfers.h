#pragma once

#include <vector>

#include "plan/collective.h"

namespace gangway {

// Bytes that go to one rank or come from it. Those of one peer and direction match in order.
struct Transfer {
  int peer = 0;
  bool sends = false;
  std::byte* buffer = nullptr;
  std::size_t bytes = 0;
  std::uint32_t signature = 0;
  std::size_t order = 0;  // For sorting.
};

// Appends one rank's share of a call that has no plan. What stays on the rank is a send and a
// receive too.
void add_transfers(const Collective& collective, int rank, int ranks, const std::byte* input,
                   std::byte* output, std::vector<Transfer>& transfers);

}  // namespace gangway
