#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/descriptor.h"
#include "broker/report.h"

namespace gangway::broker {

// As much HTTP as a scraper and a readiness probe need: GET /metrics and GET /ready.
class HttpServer {
 public:
  // `address` is HOST:PORT, [IPV6]:PORT, or :PORT for all of IPv4.
  static Result<HttpServer> listen(const std::string& address);

  // The descriptors to poll, and then the same with their events.
  void watch(std::vector<pollfd>& watched) const;
  // An error if a connection could not be accepted.
  Status attend(std::span<const pollfd> polled, const std::function<Report()>& report);

 private:
  struct Visitor {
    Descriptor socket;
    std::string request{};
  };

  Descriptor listener_;
  std::vector<Visitor> visitors_;  // Oldest first.
};

}  // namespace gangway::broker
