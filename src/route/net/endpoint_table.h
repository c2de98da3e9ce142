#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/error.h"
#include "route/net/ucx_module.h"

namespace gangway::net {

// UCX pairs the n-th endpoint that one worker makes to another with the n-th that the other makes
// to it, and closing either breaks both. Two processes may make several links at once, each in its
// own order. So one of them numbers each link, and both take the endpoint with that number.
class EndpointTable {
 public:
  // Called by the process whose worker has the lower address.
  std::uint64_t next_number(const std::string& address) { return peers_[address].numbered++; }

  // Makes the endpoints with lower numbers too, and keeps them for their links.
  Result<std::unique_ptr<Endpoint>> take(UcxModule& ucx, const std::string& address,
                                         std::uint64_t number);
  void close_untaken(UcxModule& ucx);

 private:
  struct PeerWorker {
    std::uint64_t numbered = 0;
    std::uint64_t made = 0;
    std::map<std::uint64_t, std::unique_ptr<Endpoint>> untaken;
  };

  std::map<std::string, PeerWorker> peers_;  // By address.
};

}  // namespace gangway::net
