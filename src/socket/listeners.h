#pragma once

#include <vector>

#include "socket/endpoint.h"

namespace gangway {

// Listens wherever it can: an abstract socket, a socket in each meeting directory, and TCP.
class Listeners {
 public:
  // Port 0 takes any. Fails with native EEXIST if a live listener has the name already.
  static Result<Listeners> open(const SocketName& name, std::uint16_t port = 0,
                                const std::string& only_host = "");

  Listeners(Listeners&&) = default;
  Listeners& operator=(Listeners&&) = delete;
  ~Listeners();

  const Endpoint& endpoint() const { return endpoint_; }
  const std::vector<Descriptor>& sockets() const { return sockets_; }

 private:
  Listeners() = default;

  Status listen_at(const SocketAddress& address);
  Status listen_in(const std::string& directory);
  Status listen_on_tcp(std::uint16_t port, const std::string& only_host);

  Endpoint endpoint_;
  std::vector<Descriptor> sockets_;
  std::vector<SocketAddress> files_;  // To remove.
};

// Removes from the meeting directories what a killed process could not.
void remove_socket_files(const SocketName& name, bool only_if_abandoned = false);

}  // namespace gangway
