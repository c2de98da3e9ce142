#include "transfer/batch.h"

#include <algorithm>

namespace gangway::transfer {
namespace {

// So that other queues, and a peer's requests, get the stream in between.
constexpr std::uint64_t kMostBytesPerKernel = 128 * kMiB;

}  // namespace

Batch Batch::through_mappings(std::shared_ptr<QueueState> queue) {
  Batch batch{.queue = std::move(queue), .step = Step::kCopying};
  batch.first_operation = batch.queue->started();
  std::uint64_t room = kMostBytesPerKernel;
  while (room > 0 && batch.copies.size() < Copier::kLongestList) {
    const auto next = batch.queue->next();
    if (!next || (next->awaits_earlier && !batch.copies.empty())) break;
    std::byte* const remote = next->region.mapped(next->operation.remote, next->operation.bytes);
    if (remote == nullptr) break;
    if (batch.mappings.empty() || batch.mappings.back() != next->region.mapping) {
      batch.mappings.push_back(next->region.mapping);
    }
    std::byte* const local = next->operation.local;
    const std::uint64_t bytes = std::min(room, next->operation.bytes);
    batch.copies.push_back(next->direction == Direction::kRead ? Copy{local, remote, bytes}
                                                               : Copy{remote, local, bytes});
    room -= bytes;
    batch.queue->consume(bytes);
  }
  batch.completes = batch.queue->started();
  return batch;
}

Batch Batch::through_slot(std::shared_ptr<QueueState> queue, const Slots& slots,
                          std::uint8_t channel, std::uint8_t slot) {
  const Direction direction = queue->next()->direction;
  const bool reads = direction == Direction::kRead;
  Batch batch{.queue = std::move(queue), .step = reads ? Step::kSent : Step::kGathering};
  batch.first_operation = batch.queue->started();
  batch.request = {
      .kind = reads ? Request::kRead : Request::kWrite, .channel = channel, .slot = slot};
  while (batch.copies.size() < kMostPieces) {
    const auto next = batch.queue->next();
    if (!next || next->direction != direction) break;
    const auto [local, remote, whole] = next->operation;
    const std::size_t place = Slots::place_after(batch.slot_bytes_used, remote);
    const bool belongs_later =
        next->awaits_earlier || next->region.mapped(remote, whole) != nullptr;
    if (place >= slots.slot_bytes() || (belongs_later && !batch.copies.empty())) break;

    const std::uint64_t bytes = std::min(whole, slots.slot_bytes() - place);
    batch.copies.push_back(reads ? Copy{local, slots.incoming(slot) + place, bytes}
                                 : Copy{slots.outgoing(slot) + place, local, bytes});
    // The owner sees only the piece, and would carry out the part of an operation that is in range.
    const bool is_in_range = next->region.info.holds(remote, whole);
    batch.request.pieces.push_back(
        {is_in_range ? next->region.id : RegionId(), remote, static_cast<std::uint32_t>(bytes)});
    batch.slot_bytes_used = place + bytes;
    batch.queue->consume(is_in_range ? bytes : whole);
  }
  batch.completes = batch.queue->started();
  return batch;
}

}  // namespace gangway::transfer
