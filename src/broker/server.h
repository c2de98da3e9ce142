#pragma once

#include <optional>

#include "broker/client_manager.h"
#include "broker/http.h"
#include "broker/socket_file.h"

namespace gangway::broker {

// Makes SIGTERM and SIGINT readable from the descriptor. To be called before there are threads.
Result<Descriptor> take_stop_signals();

struct Listeners {
  const SocketFile& socket_file;
  std::optional<HttpServer>& http;
  const Descriptor& signals;  // The first starts the drain, and the second ends it.
  const Descriptor& owner;    // If there is one, any event on it stops the broker at once.
};

// The broker's main loop. Returns when it has drained, or was told to stop.
void serve(const Listeners& listeners, ClientManager& clients, const Log& log);

}  // namespace gangway::broker
