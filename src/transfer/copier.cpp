#include "transfer/copier.h"

#include <algorithm>

#include "cuda/kernel_image.h"

namespace gangway::transfer {

std::uint32_t share_among_blocks(std::span<const Copy> copies, Copy* room, ListCopy& launch) {
  constexpr std::uint64_t kCostOfACopy = 2 * kKiB;  // A short one still takes a warp's turn.
  constexpr std::uint64_t kLeastShare = 64 * kKiB;  // One tile for each warp.
  std::uint64_t total = 0;
  for (const Copy& copy : copies) total += copy.bytes + kCostOfACopy;
  const std::uint64_t share = std::max(kLeastShare, divide_up(total, ListCopy::kMostBlocks));

  launch = {.copies = room, .first = {}};
  std::uint32_t count = 0;
  std::uint32_t blocks = 0;
  std::uint64_t left = 0;
  for (Copy copy : copies) {
    do {
      if (left == 0) {
        launch.first[blocks++] = count;
        left = blocks == ListCopy::kMostBlocks ? total : share;
      }
      const std::uint64_t bytes = std::min(copy.bytes, round_up(left, ListCopy::kTileBytes));
      room[count++] = {copy.to, copy.from, bytes};
      left -= std::min(left, bytes + kCostOfACopy);
      copy = {copy.to + bytes, copy.from + bytes, copy.bytes - bytes};
    } while (copy.bytes > 0);
  }
  launch.first[blocks] = count;
  return std::max(blocks, 1U);
}

Result<Copier> Copier::create(const Gpu& gpu) {
  Copier copier;
  GW_ASSIGN(copier.kernel_, gpu.load_kernel(transfer_image(), ListCopy::kKernel));
  GW_ASSIGN(copier.stream_, cuda::create_stream());
  GW_ASSIGN(copier.lists_, cuda::allocate_pinned(kMostRunning * kRoomForList * sizeof(Copy)));
  for (cuda::Event& event : copier.events_) {
    GW_ASSIGN(event, cuda::create_event());
  }
  return copier;
}

Result<Copier::Ticket> Copier::start(std::span<const Copy> copies) {
  GW_TRY(Status(status_));
  const std::size_t place = started_ % kMostRunning;
  ListCopy launch{};
  const std::uint32_t blocks = share_among_blocks(
      copies, reinterpret_cast<Copy*>(lists_.get()) + place * kRoomForList, launch);
  const Status started =
      kernel_.launch(blocks, ListCopy::kThreads, launch, stream_.get()).and_then([&] {
        return GW_CUDA(cuEventRecordWithFlags, events_[place].get(), stream_.get(), 0);
      });
  if (started) return ++started_;
  // Earlier lists may still be running.
  cuda::driver().cuStreamSynchronize(stream_.get());
  give_up(started.error());
  return fail(started.error());
}

bool Copier::advance() {
  const Ticket before = finished_;
  while (is_busy()) {
    const cuda::ResultCode result =
        cuda::driver().cuEventQuery(events_[finished_ % kMostRunning].get());
    if (result == cuda::kErrorNotReady) break;
    ++finished_;
    if (result != cuda::kSuccess) give_up(cuda::failure_of("a list of copies", result).value());
  }
  return finished_ != before;
}

void Copier::give_up(Error error) {
  keep_first_error(status_, fail(std::move(error)));
  finished_ = started_;
}

}  // namespace gangway::transfer
