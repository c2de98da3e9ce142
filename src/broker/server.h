#pragma once

#include <optional>

#include "broker/door.h"
#include "broker/http.h"
#include "broker/switchboard.h"

namespace gangway::broker {

// Makes SIGTERM and SIGINT readable from the descriptor. To be called before there are threads.
Result<Descriptor> take_stop_signals();

struct Entrances {
  const Door& door;
  std::optional<HttpServer>& http;
  const Descriptor& signals;  // The first starts the drain, and the second ends it.
  const Descriptor& owner;    // If there is one, any event on it stops the broker at once.
};

// The broker's main loop. Returns when it has drained, or was told to stop.
void serve(const Entrances& entrances, Switchboard& switchboard, const Journal& journal);

}  // namespace gangway::broker
