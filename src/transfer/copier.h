#pragma once

#include <span>

#include "cuda/gpu.h"
#include "transfer/kernels.h"

namespace gangway::transfer {

// Runs lists of copies, one kernel for each, on a stream of its own. Its kernels wait for nothing,
// so each ends whatever a peer does. Only the service thread uses it.
class Copier {
 public:
  static constexpr std::size_t kLongestList = 2048;
  using Ticket = std::uint64_t;  // Never 0.

  static Result<Copier> create(const Gpu& gpu);

  bool has_room() const { return started_ - finished_ < kMostRunning; }
  bool is_busy() const { return started_ != finished_; }
  Result<Ticket> start(std::span<const Copy> copies);

  // True if a list has ended.
  bool advance();
  // Whether it no longer touches memory. It was carried out only if status() is still good.
  bool has_ended(Ticket ticket) const { return ticket <= finished_; }

  // A failure is final, as it is for the context.
  const Status& status() const { return status_; }
  void give_up(Error error);

 private:
  static constexpr std::size_t kMostRunning = 16;
  static constexpr std::size_t kRoomForList = kLongestList + ListCopy::kMostBlocks;

  LoadedKernel kernel_;
  cuda::Stream stream_;
  cuda::PinnedMemory lists_;
  std::array<cuda::Event, kMostRunning> events_;
  Ticket started_ = 0;
  Ticket finished_ = 0;
  Status status_;
};

// Gives each block about the same work, and cuts a copy where a block's share ends. `room` has
// space for kMostBlocks more than `copies`. Returns the number of blocks.
std::uint32_t share_among_blocks(std::span<const Copy> copies, Copy* room, ListCopy& launch);

}  // namespace gangway::transfer
