#pragma once

#include <deque>
#include <list>

#include "ucx/memory_domain.h"

namespace gangway::ucx {

// A UCX endpoint: gets, puts and flushes to one peer, which complete in the order of their calls.
// An Interface owns it, and UCX calls it under the worker's lock.
class Endpoint : public uct_ep, Immovable {
 public:
  Endpoint(uct_iface_h owner, const transfer::Origin& peer,
           std::shared_ptr<transfer::Wakeup> wakeup)
      : uct_ep{owner}, peer_(peer), wakeup_(std::move(wakeup)) {}

  const transfer::Origin& peer() const { return peer_; }
  bool is_idle() const { return pending_.empty(); }
  bool has_result() const;

  void post(transfer::Direction direction, const uct_iov_t& local, std::uint64_t remote,
            RemoteKey& key, uct_completion_t* completion);
  void fence();
  ucs_status_t flush(bool cancels, uct_completion_t* completion);
  void end_burst();
  // Forgets all that is pending, without completing it.
  void close();

  // Calls the completions that are due, any of which may call this endpoint again. Returns how
  // many.
  unsigned progress();
  // Why the connection failed, once, and otherwise UCS_OK.
  ucs_status_t take_connection_error() { return std::exchange(connection_error_, UCS_OK); }

 private:
  struct Pending {
    uct_completion_t* completion;
    transfer::Queue* queue;  // If null, it is a flush or has failed already.
    ucs_status_t status;
  };

  transfer::Queue& queue_for(const transfer::RemoteMemory& memory);
  ucs_status_t note_failure(Error error);

  const transfer::Origin peer_;
  const std::shared_ptr<transfer::Wakeup> wakeup_;
  std::list<transfer::Queue> queues_;  // One for each pair of GPUs.
  std::deque<Pending> pending_;
  bool is_fenced_ = false;
  bool has_shown_failure_ = false;
  // NIXL looks only at the flush that follows a list of operations.
  ucs_status_t failure_since_flush_ = UCS_OK;
  ucs_status_t connection_error_ = UCS_OK;
};

}  // namespace gangway::ucx
