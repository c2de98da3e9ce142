#pragma once

#include <sys/types.h>

#include "broker/report.h"
#include "rendezvous/endpoint.h"

namespace gangway::broker {

// Asks the first broker that answers in these directories.
Result<Report> ask_for_report(const std::vector<std::string>& directories, Deadline deadline);

// The broker's socket file. A new broker takes it over from one that was killed or is draining.
class Door {
 public:
  static Result<Door> open(const std::string& directory);

  Door(Door&&) = default;
  Door& operator=(Door&&) = delete;
  ~Door();

  const Descriptor& listener() const { return listener_; }

 private:
  Door() = default;

  SocketAddress address_;
  Descriptor listener_;
  ino_t inode_ = 0;
};

}  // namespace gangway::broker
