#pragma once

#include "channel/fifo.h"
#include "execute/gpu/device/spin_wait.cuh"

// The one thread that works a slot iterator's flags. Ordering is as in fused/lane.cuh, with a fence
// also between lowering a flag and setting the peer's, and between that and raising its wake flag.

namespace gangway::gpu {

struct SlotSync {
  SlotIterator iterator;
  SpinWait spin;
  bool healthy = true;

  // Looks once whether the slot is ready, and then whether it holds data of the same call.
  __device__ __forceinline__ bool poll(HostStatus host_status) {
    const Signal flag = load_acquire(&iterator.own_flag());
    if (!iterator.is_ready(flag.value)) {
      healthy = spin.may_continue(host_status, iterator.peer());
      return false;
    }
    spin.end(host_status, iterator.peer());
    if (!iterator.sends() &&
        (iterator.lowers() ? load_relaxed(iterator.own_tag()) : flag.note) != iterator.tag()) {
      report_mismatch(host_status, iterator.peer());
      healthy = false;
    }
    return true;
  }

  __device__ __forceinline__ void await(HostStatus host_status) {
    while (healthy && !poll(host_status)) {
    }
  }

  __device__ __forceinline__ void post() {
    if (iterator.lowers()) {
      store_relaxed(&iterator.own_flag().value, 0);
      if (iterator.sends()) store_relaxed(iterator.peer_tag(), iterator.tag());
      fence_system();
      store_relaxed(&iterator.peer_flag().value, iterator.signal());
    } else {
      if (iterator.sends() ? !iterator.in_packets() : iterator.scrubs()) fence_system();
      store_relaxed(&iterator.peer_flag(), {iterator.signal(), iterator.tag()});
    }
    if (iterator.peer_wake_flag() != nullptr) {
      fence_system();
      store_relaxed(&iterator.peer_wake_flag()->value, 1);
    }
    iterator.advance();
  }
};

}  // namespace gangway::gpu
