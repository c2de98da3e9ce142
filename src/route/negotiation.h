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

// How an inbox is divided. On a relay each half, the inbox and the outbox, is divided so.
struct BoxSize {
  std::uint64_t collectives = 0;
  std::uint64_t fifo = 0;

  static auto fields(auto& self) { return std::tie(self.collectives, self.fifo); }
  std::size_t total() const { return collectives + fifo; }
};

// Two ranks, joined.
struct Link {
  const Route* route = nullptr;
  std::unique_ptr<Transport> transport;
  BoxSize size;
  std::vector<Refusal> refusals;  // Of the faster routes.

  // In host memory. A relay's carries small messages. A direct link's, if it could be made, holds
  // the flags that a stream waits on, so that the CPU can end those waits.
  std::unique_ptr<Transport> companion{};
  BoxSize companion_size{};

  // Whether it goes through host memory or a network for a reason that nobody asked for and a user
  // can remove.
  bool is_slower_than_need_be() const;
  std::string describe(int rank, int peer) const;
};

struct LinkRequest {
  std::span<const Route> routes;
  std::vector<std::string> required;  // Empty if any route will do.
  ExecutorChoice executor;
  int peers = 1;  // Of collectives, or 0 for a link that only sends and receives.
  int ranks = 2;
  bool has_fifos = true;
};

// Run by both ranks at once. They move through the routes in step and end with the same result: the
// first transport that carried a pattern both ways, and the same refusals for the routes before it.
Result<Link> negotiate(const Pair& pair, const LinkRequest& request);

// Whether a pair on that route would be faster with that refusal mended.
bool costs_speed(const Route& taken, const Cause& refusal);

}  // namespace gangway
