#pragma once

#include "base/sealed_memory.h"

// A robust mutex in shared memory, which a thread holds for as long as its process has
// communicators. The kernel marks it at the start of the process's death. Sockets close only at the
// end, which takes a large process seconds.

namespace gangway {

// Made, and dropped, by the thread that is to hold it.
class LivenessLock : Immovable {
 public:
  static Result<std::unique_ptr<LivenessLock>> start();

  LivenessLock(Descriptor memory, HostMapping page)
      : memory_(std::move(memory)), page_(std::move(page)) {}
  ~LivenessLock();

  const Descriptor& memory() const { return memory_; }

 private:
  Descriptor memory_;
  HostMapping page_;
};

// Another process's.
class PeerLiveness {
 public:
  PeerLiveness() = default;
  static Result<PeerLiveness> open(const Descriptor& memory);

  bool has_ended() const;

 private:
  HostMapping page_;  // Null if none could cross.
};

}  // namespace gangway
