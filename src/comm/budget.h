#pragma once

#include "execute/choice.h"
#include "route/negotiation.h"

namespace gangway {

// How much memory a communicator asks for on each link, so that a rank stays within its budget.
// `sharers` is the number of links that share the budget for collectives, or 0 for a link that
// only sends and receives.
LinkRequest link_request(const ExecutorChoice& executor, int ranks, int sharers,
                         bool has_fifo = true);

}  // namespace gangway
