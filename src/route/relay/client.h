#pragma once

#include <string>
#include <vector>

#include "route/relay/protocol.h"
#include "socket/connection.h"

namespace gangway {

// Where a broker is looked for, the preferred first.
std::vector<std::string> broker_directories();

// How a rank names itself to the broker.
std::string client_label(int rank);

// One connection to the broker. Its failures are refusals, unless this process ran out of
// something.
class BrokerClient {
 public:
  static Result<BrokerClient> connect(
      Deadline deadline, const std::vector<std::string>& directories = broker_directories());

  // The reply's body.
  Result<std::string> ask(const BrokerRequest& request, Deadline deadline,
                          const Descriptor* attached = nullptr,
                          Descriptor* received = nullptr) const;

  // The two halves of ask(), for a reply that may take for ever.
  void tell(const BrokerRequest& request, Deadline deadline,
            const Descriptor* attached = nullptr) const;
  Result<std::string> hear(Deadline deadline, Descriptor* received) const;
  pollfd watch() const { return connection_.watch(); }

  // After joining: `broker-lost` once the broker has gone or has ended the pairing.
  Status health() const;

  const std::string& directory() const { return directory_; }

 private:
  BrokerClient(Descriptor socket, const std::string& directory)
      : connection_(std::move(socket), text("the broker in {}", directory)),
        directory_(directory) {}

  Connection connection_;
  std::string directory_;
};

}  // namespace gangway
