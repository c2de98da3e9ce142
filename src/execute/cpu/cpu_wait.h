#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "base/error.h"
#include "channel/host_status.h"

namespace gangway {

// An error if the communicator has failed, or that rank will never signal again. For -1, only
// the former.
using PeerCheck = std::function<Status(int rank)>;

// The CPU's wait for some ranks, from when it turns out to be long. Any call may be the first with
// such a wait, so it has room for every rank from the start.
class CpuWait {
 public:
  CpuWait(HostStatus host_status, int ranks, PeerCheck check_peer);
  CpuWait(CpuWait&&) = default;

  // After each look that came to nothing. `missing` gives the rank that one of the waits still
  // needs, or -1. An error ends the wait.
  template <class Waits, class Missing>
  Status keep_waiting_for(const Waits& waits, Missing missing) {
    missing_.clear();
    for (const auto& wait : waits) {
      const int rank = missing(wait);
      if (rank >= 0 && std::ranges::count(missing_, rank) == 0) missing_.push_back(rank);
    }
    Status status = ask_after_missing();
    if (!status) end_wait();
    return status;
  }
  void end_wait();

  // For data of another call. Returns the error that the health monitor makes of it.
  Failure report_mismatch(int rank);

 private:
  Status ask_after_missing();

  HostStatus host_status_;
  PeerCheck check_peer_;
  std::vector<int> missing_;
  std::vector<int> awaited_;  // As the host status has them.
  std::vector<int> given_up_;
};

}  // namespace gangway
