#pragma once

#include <span>
#include <string>
#include <vector>

#include "execute/choice.h"
#include "route/route.h"

namespace gangway {

struct Refusal {
  const char* route;
  const Cause* cause;
  std::string detail;  // The evidence of each side that had any.
};

// Two ranks, joined.
struct Link {
  const Route* route = nullptr;
  std::unique_ptr<Method> method;
  std::size_t inbox_bytes = 0;
  std::vector<Refusal> refusals;  // Of the faster routes.

  // A relay's channel in host memory, for small messages.
  std::unique_ptr<Method> companion{};
  std::size_t companion_bytes = 0;

  // Whether it goes through host memory for a reason that nobody asked for and a user can remove.
  bool is_slower_than_need_be() const;
  std::string describe(int rank, int peer) const;
};

struct Terms {
  std::span<const Route> routes;
  std::vector<std::string> required;  // Empty if any route will do.
  ExecutorChoice executor;
  int peers = 1;
  Deadline deadline;
};

// Run by both ranks at once. They move through the routes in step and end with the same result: the
// first method that carried a pattern both ways, and the same refusals for the routes before it.
Result<Link> negotiate(const Pair& pair, const Terms& terms);

}  // namespace gangway
