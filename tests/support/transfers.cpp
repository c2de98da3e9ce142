#include "support/transfers.h"

#include <unistd.h>

#include <bit>
#include <cstring>

#include "cuda/virtual_memory.h"

namespace gangway::test {

Bytes bytes_from(std::uint64_t seed, std::size_t count) {
  Bytes bytes(round_up(count, sizeof seed));
  std::mt19937_64 random(seed);
  for (std::size_t offset = 0; offset < count; offset += sizeof seed) {
    const std::uint64_t word = random() | 0x0101'0101'0101'0101;
    std::memcpy(&bytes[offset], &word, sizeof word);
  }
  bytes.resize(count);
  return bytes;
}

GpuBytes::GpuBytes(const cli::Device& device, std::uint64_t seed, std::size_t count, Kind kind)
    : device_(device) {
  if (kind == kOrdinary) {
    memory_ = must(device.allocate(count));
  } else {
    const std::size_t whole = round_up(count, cuda::kAllocationGranule);
    const cuda::Device gpu = device.context().value().device;
    memory_ = must(cuda::map_allocation(must(cuda::create_allocation(gpu, whole, 0)), whole, gpu));
  }
  start_ = static_cast<std::byte*>(memory_.get());
  must(device.copy(start_, bytes_from(seed, count).data(), count));
}

std::string GpuBytes::difference_from(const Bytes& expected) const {
  Bytes found(expected.size());
  must(device_.copy(found.data(), start_, found.size()));
  return first_difference(expected, found, DataType::kUint8, 0, 0);
}

Offer Offer::of(transfer::Registration& registration, const std::byte* start) {
  Offer offer{.address = std::bit_cast<std::uint64_t>(start)};
  must(registration.key()).pack(offer.packed_key);
  return offer;
}

void OfferPipe::send(const Offer& offer) const {
  must(check_errno(::write(pipe_.write_end.get(), &offer, sizeof offer), "sending an offer"));
}

Offer OfferPipe::receive() const {
  Offer offer;
  must(check_errno(::read(pipe_.read_end.get(), &offer, sizeof offer), "receiving an offer"));
  return offer;
}

Result<transfer::RemoteMemory> attach(const transfer::MemoryKey& key) {
  return transfer::RemoteMemory::attach(*must(transfer::Agent::of_this_thread()), key);
}

Status AwaitedQueue::next_result() {
  while (!queue_.has_result()) {
    wakeup_->arm();
    if (!queue_.has_result()) poll_until(wakeup_->watch(), kNever);
  }
  return queue_.take_result();
}

Status carry_out(const transfer::RemoteMemory& memory, transfer::Direction direction,
                 const transfer::Operation& operation) {
  AwaitedQueue queue(memory);
  queue->post(memory, direction, operation);
  return queue.next_result();
}

}  // namespace gangway::test
