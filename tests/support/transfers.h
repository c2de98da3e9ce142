#pragma once

#include "support/calls.h"
#include "transfer/transfer.h"

// What a program does around its transfers.

namespace gangway::test {

// The same bytes in every process, none of them zero.
Bytes bytes_from(std::uint64_t seed, std::size_t count);

// GPU memory that starts as bytes_from(seed).
class GpuBytes {
 public:
  enum Kind { kOrdinary, kVirtual };

  GpuBytes(const cli::Device& device, std::uint64_t seed, std::size_t count, Kind kind = kOrdinary);

  std::byte* start() const { return start_; }
  // Empty if it holds just these.
  std::string difference_from(const Bytes& expected) const;

 private:
  const cli::Device& device_;
  std::shared_ptr<void> memory_;
  std::byte* start_;
};

// What an owner tells an initiator.
struct Offer {
  std::array<char, transfer::MemoryKey::kPackedBytes> packed_key{};
  std::uint64_t address = 0;

  static Offer of(transfer::Registration& registration, const std::byte* start);
  transfer::MemoryKey key() const { return must(transfer::MemoryKey::unpack(packed_key)); }
};

// Passes offers between the processes of a test. Made before they are.
class OfferPipe {
 public:
  void send(const Offer& offer) const;
  Offer receive() const;

 private:
  cli::Pipe pipe_ = must(cli::Pipe::open());
};

Result<transfer::RemoteMemory> attach(const transfer::MemoryKey& key);

// A queue whose results can be awaited.
class AwaitedQueue {
 public:
  explicit AwaitedQueue(const transfer::RemoteMemory& memory) : queue_(memory, wakeup_) {}

  transfer::Queue* operator->() { return &queue_; }
  Status next_result();

 private:
  const std::shared_ptr<transfer::Wakeup> wakeup_ =
      std::make_shared<transfer::Wakeup>(must(WakeFd::create()));
  transfer::Queue queue_;
};

// One operation on a queue of its own.
Status carry_out(const transfer::RemoteMemory& memory, transfer::Direction direction,
                 const transfer::Operation& operation);

}  // namespace gangway::test
