#pragma once

#include "execute/gpu/sendrecv/chunk.cuh"
#include "execute/gpu/sendrecv/slot_sync.cuh"

// A group of threads that serves many slot iterators, each polled by one of them, and copies for
// whichever is ready. It thus never waits for one peer while another could go on, however few lanes
// there are.

namespace gangway::gpu {

// The chunks that are ready in one turn.
struct ReadyChunks {
  std::uint32_t count;
  Chunk chunks[kLaneThreads];
};

class SendRecvLane {
 public:
  __device__ __forceinline__ SendRecvLane(const SendRecvLaunch& launch, std::uint32_t lane,
                                          ReadyChunks& ready)
      : launch_(launch),
        ready_(ready),
        index_(thread() * launch_.lanes + lane),
        has_iterator_(launch.has_iterator(index_)) {
    if (has_iterator_) {
      sync_.healthy = launch.context.state->abandoned == 0;
      sync_.iterator = launch.iterator(index_);
    }
    if (thread() == 0) ready_.count = 0;
  }

  __device__ __forceinline__ void run() {
    if (!serve_slots()) launch_.context.state->abandoned = 1;
    if (launch_.pass.wake_flag != nullptr) end_pass();
  }

 private:
  static constexpr std::uint32_t kNotReady = kLaneThreads;

  __device__ __forceinline__ static std::uint32_t thread() { return threadIdx.x % kLaneThreads; }

  __device__ __forceinline__ static bool all(bool vote) {
    return barrier_all(threadIdx.x / kLaneThreads, kLaneThreads, vote);
  }

  // False for all threads if any has given up.
  __device__ __forceinline__ bool serve_slots() {
    while (!all(sync_.iterator.done())) {
      const std::uint32_t place = poll();
      if (!all(sync_.healthy)) return false;
      const std::uint32_t count = ready_.count;
      if (count == 0 && launch_.pass.wake_flag != nullptr) break;
      for (std::uint32_t index = 0; index < count; ++index) {
        const Chunk chunk = ready_.chunks[index];
        if (!all(chunk.copy(thread(), launch_.context.host_status))) return false;
        if (chunk.scrubs()) {
          chunk.scrub(thread());
          all(true);
        }
        if (index == place) sync_.post();
      }
      if (thread() == 0 && count > 0) ready_.count = 0;
    }
    return true;
  }

  // Where this thread's chunk is among the ready ones.
  __device__ __forceinline__ std::uint32_t poll() {
    if (sync_.iterator.done() || !sync_.healthy || !sync_.poll(launch_.context.host_status))
      return kNotReady;
    const std::uint32_t place = atomicInc(&ready_.count, kLaneThreads);
    ready_.chunks[place] = Chunk(sync_.iterator);
    return place;
  }

  // The tally counts all lanes in its low half, and those with work left in its high half.
  __device__ __forceinline__ void end_pass() const {
    constexpr std::uint32_t kHasWorkLeft = 1U << 16;
    PassState& state = *launch_.pass.state;
    if (has_iterator_) state.resume_points[index_] = sync_.iterator.resume_point();
    const std::uint32_t own = all(sync_.iterator.done()) ? 1 : 1 + kHasWorkLeft;
    if (thread() != 0) return;
    const std::uint32_t tally = atomicAdd(&state.tally, own) + own;
    if (tally % kHasWorkLeft != launch_.lanes) return;
    state.tally = 0;
    if (tally < kHasWorkLeft) store_relaxed(&launch_.pass.wake_flag->value, 1);
  }

  const SendRecvLaunch& launch_;
  ReadyChunks& ready_;
  const std::uint32_t index_;
  const bool has_iterator_;
  SlotSync sync_;
};

__device__ __forceinline__ void run_sendrecv(const SendRecvLaunch& launch) {
  __shared__ ReadyChunks ready[kLanesPerBlock];
  const std::uint32_t in_block = threadIdx.x / kLaneThreads;
  const std::uint32_t lane = in_block * gridDim.x + blockIdx.x;
  if (lane < launch.lanes) SendRecvLane(launch, lane, ready[in_block]).run();
}

}  // namespace gangway::gpu
