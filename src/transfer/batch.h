#pragma once

#include "transfer/queue_state.h"
#include "transfer/slots.h"

namespace gangway::transfer {

// Successive operations of one queue that an Initiator moves together: through mappings by one
// kernel, or through one slot. The first and the last may be parts of longer operations.
struct Batch {
  enum class Step : std::uint8_t {
    kCopying,     // Through mappings. Then it is done.
    kGathering,   // A write. Then it is sent, and done with the owner's answer.
    kSent,        // A read begins here.
    kAnswered,    // A read, until its slot has arrived.
    kScattering,  // A read. Then it is done.
    kDone,
  };

  std::shared_ptr<QueueState> queue;
  Step step;
  std::uint64_t first_operation = 0;
  std::uint64_t completes = 0;  // The queue's count of complete operations once it is done.
  std::vector<Copy> copies{};   // This side's, one for each operation.
  Copier::Ticket ticket = 0;
  std::vector<std::shared_ptr<const MappedAllocation>> mappings{};
  Request request{};  // Has no kind if it goes through mappings.
  std::size_t slot_bytes_used = 0;

  // Each takes what it can from the front of the queue, which must have an operation of that kind.
  static Batch through_mappings(std::shared_ptr<QueueState> queue);
  static Batch through_slot(std::shared_ptr<QueueState> queue, const Slots& slots,
                            std::uint8_t channel, std::uint8_t slot);
};

}  // namespace gangway::transfer
