#pragma once

#include "route/host/shared_memory.h"

// A robust mutex in shared memory, which a thread holds for as long as its process has
// communicators. The kernel marks it at the start of the process's death. Sockets close only at the
// end, which takes a large process seconds.

namespace gangway {

// Made, and dropped, by the thread that is to hold it.
class Pulse {
 public:
  static Result<std::unique_ptr<Pulse>> start();

  Pulse(Descriptor memory, HostMapping page) : memory_(std::move(memory)), page_(std::move(page)) {}
  Pulse(const Pulse&) = delete;
  Pulse& operator=(const Pulse&) = delete;
  ~Pulse();

  const Descriptor& memory() const { return memory_; }

 private:
  Descriptor memory_;
  HostMapping page_;
};

// Another process's.
class PeerPulse {
 public:
  PeerPulse() = default;
  static Result<PeerPulse> open(const Descriptor& memory);

  bool has_stopped() const;

 private:
  HostMapping page_;  // Null if none could cross.
};

}  // namespace gangway
