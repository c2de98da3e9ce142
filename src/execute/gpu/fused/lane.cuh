#pragma once

#include "execute/gpu/device/bulk.cuh"
#include "execute/gpu/fused/packets.cuh"
#include "execute/interpreter.h"

// The interpreter's primitives inside a fused kernel: a group of threads that runs one lane. It
// waits only for the same lane of its peers, never for another block.
//
// Each of its first threads works the flags of one end of a channel. Bulk data is ordered by
//   sender:    stores, barrier, system fence, store "filled"
//   receiver:  acquire "filled", barrier, loads
// "freed" needs no fence: before the barrier every load from the slot has returned, because its
// value went into a store.

namespace gangway::gpu {

template <Protocol kProtocol>
class Lane {
 public:
  __device__ __forceinline__ Lane(const FusedLaunch& launch, std::uint32_t lane, LaneSlots& shared)
      : launch_(launch), shared_(shared), lane_(lane) {
    if (thread() < kLaneEnds) {
      sequence_ = stored_sequence();
      healthy_ = launch.context.state->abandoned == 0;
    } else if (thread() == kLaneEnds) {
      std::uint32_t& tag = launch.context.tag(lane);
      shared_.tag = tag = next_tag(tag, launch.work.signature);
    }
  }

  __device__ __forceinline__ void run(const Plan& plan) {
    if (!interpret(launch_.work, plan, lane_, *this)) launch_.context.state->abandoned = 1;
    if (thread() < kLaneEnds) stored_sequence() = sequence_;
  }

  __device__ __forceinline__ bool acquire(Traffic traffic) {
    if (works_flags(traffic)) {
      const Layout& layout = launch_.layout;
      SignalRow& signals = signal_row(launch_.ports.inbox[port()], lane_);
      if (sends()) {
        wait(freed_signal(signals), layout.freed_before(sequence_));
        shared_.slots.to[port()] =
            layout.slot(launch_.ports.outbox[port()], kProtocol, lane_, sequence_);
      } else {
        if (kBulk) wait(signals.filled, sequence_ + 1);
        shared_.slots.from[port()] =
            layout.slot(launch_.ports.inbox[port()], kProtocol, lane_, sequence_);
      }
      if (!kBulk) shared_.sequence[thread()] = sequence_;
    }
    if (!synchronise()) return false;
    // Beside the move, which may thus fill the output, but signals nothing and never ends.
    if (kBulk && works_flags(traffic) && !tagged_) pass_tag();
    return true;
  }

  __device__ __forceinline__ void move(const Move& move) {
    if constexpr (kBulk) {
      move_in_bulk(move, shared_.slots, launch_.work.reduction,
                   {thread(), kLaneThreads, Eviction::kLast});
    } else {
      // Short moves go to different warps, so that their latencies overlap.
      const std::uint32_t place = (thread() - busy_threads_) % kLaneThreads;
      healthy_ = healthy_ && move_in_packets(move, shared_, launch_, place);
      busy_threads_ += (move.bytes + kWarpBytes - 1) / kWarpBytes * kWarpThreads;
    }
  }

  __device__ __forceinline__ bool release(Traffic traffic) {
    const bool must_fence = kBulk ? traffic.sends != 0 : scrub(traffic.receives);
    if (!synchronise()) return false;
    if (works_flags(traffic)) {
      ++sequence_;
      if (must_fence) fence_system();
      SignalRow& signals = signal_row(launch_.ports.outbox[port()], lane_);
      if (kBulk || !sends()) {
        store_relaxed(&(sends() ? signals.filled : freed_signal(signals)).value, sequence_);
      }
    }
    return true;
  }

 private:
  static constexpr bool kBulk = kProtocol == Protocol::kBulk;
  static constexpr std::uint32_t kWarpThreads = 32;
  static constexpr std::uint32_t kWarpBytes = kWarpThreads * kPackBytes;

  __device__ __forceinline__ static std::uint32_t thread() { return threadIdx.x % kLaneThreads; }
  __device__ __forceinline__ static int port() { return static_cast<int>(thread() % kMaxPorts); }
  __device__ __forceinline__ static bool sends() { return thread() >= kMaxPorts; }

  __device__ __forceinline__ static bool works_flags(Traffic traffic) {
    return thread() < kLaneEnds && contains(sends() ? traffic.sends : traffic.receives, port());
  }

  __device__ __forceinline__ static Signal& freed_signal(SignalRow& signals) {
    return kBulk ? signals.freed : signals.packets_freed;
  }

  __device__ __forceinline__ std::uint32_t& stored_sequence() const {
    return launch_.state->sequence[static_cast<int>(kProtocol)][lane_][thread()];
  }

  // False for all threads if any has given up.
  __device__ __forceinline__ bool synchronise() const {
    return barrier_all(threadIdx.x / kLaneThreads, kLaneThreads, healthy_);
  }

  __device__ __forceinline__ void wait(const Signal& signal, std::uint32_t wanted) {
    SpinWait spin;
    while (!has_reached(load_acquire(&signal.value), wanted) && healthy_) {
      healthy_ = spin.may_continue(launch_.context.host_status, launch_.ports.rank[port()]);
    }
    spin.end(launch_.context.host_status, launch_.ports.rank[port()]);
  }

  // Only a call's first slot on each channel has one: if that agrees, so do the rest.
  __device__ __forceinline__ void pass_tag() {
    tagged_ = true;
    std::byte* box = sends() ? launch_.ports.outbox[port()] : launch_.ports.inbox[port()];
    std::uint32_t* tag = &launch_.layout.tag(signal_row(box, lane_), sequence_);
    if (sends()) {
      store_relaxed(tag, shared_.tag);
    } else if (load_relaxed(tag) != shared_.tag) {
      report_mismatch(launch_.context.host_status, launch_.ports.rank[port()]);
      healthy_ = false;
    }
  }

  // Whether any slot was due.
  __device__ __forceinline__ bool scrub(unsigned ports) const {
    unsigned due = 0;
    while (ports != 0) {
      const int from = take_port(ports);
      if (scrubs_slot_after(shared_.sequence[from], launch_.layout.slots)) due |= port_bit(from);
    }
    if (due == 0) return false;
    synchronise();
    while (due != 0) {
      std::byte* slot = shared_.slots.from[take_port(due)];
      for (std::uint32_t offset = thread() * kPackBytes; offset < launch_.layout.packet_slot_bytes;
           offset += kLaneThreads * kPackBytes) {
        store_packets(slot + offset, {0, 0});
      }
    }
    return true;
  }

  const FusedLaunch& launch_;
  LaneSlots& shared_;
  std::uint32_t lane_;
  std::uint32_t sequence_ = 0;
  std::uint32_t busy_threads_ = 0;
  bool healthy_ = true;
  bool tagged_ = false;
};

template <Protocol kProtocol>
__device__ __forceinline__ void run_fused(const PlannedLaunch<kProtocol>& launch) {
  __shared__ LaneSlots shared[kLanesPerBlock];
  // Through the warp, so that the compiler knows it to be uniform and saves registers.
  const std::uint32_t in_block = __shfl_sync(~0U, threadIdx.x / kLaneThreads, 0);
  // Lanes spread over the blocks before they share one.
  const std::uint32_t lane = in_block * gridDim.x + blockIdx.x;
  if (lane >= launch.common.work.cut.lanes) return;
  Lane<kProtocol>(launch.common, lane, shared[in_block]).run(launch.plan_of(lane));
}

}  // namespace gangway::gpu
