#pragma once

#include <sys/types.h>

#include "broker/report.h"
#include "socket/endpoint.h"

namespace gangway::broker {

// Asks the first broker that answers in these directories.
Result<Report> ask_for_report(const std::vector<std::string>& directories, Deadline deadline);

// The broker's socket file. A new broker takes it over from one that was killed or is draining.
class SocketFile {
 public:
  static Result<SocketFile> open(const std::string& directory);

  SocketFile(SocketFile&&) = default;
  SocketFile& operator=(SocketFile&&) = delete;
  ~SocketFile();

  const Descriptor& listener() const { return listener_; }

 private:
  SocketFile() = default;

  SocketAddress address_;
  Descriptor listener_;
  ino_t inode_ = 0;
};

}  // namespace gangway::broker
