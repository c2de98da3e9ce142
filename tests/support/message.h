#pragma once

#include <random>

#include "support/calls.h"

namespace gangway::test {

// One send and its receive, of bytes that follow from the two ranks.
class TestMessage {
 public:
  TestMessage(const Process& process, int from, int to, std::size_t bytes)
      : device_(process.device),
        sends_(process.rank == from),
        peer_(sends_ ? to : from),
        expected_(bytes),
        buffer_(must(device_.allocate(bytes))) {
    std::mt19937 random(from * 1000 + to);
    for (std::byte& byte : expected_) byte = static_cast<std::byte>(random() % 255 + 1);
    const Bytes poison(bytes);
    must(device_.copy(buffer_.get(), (sends_ ? expected_ : poison).data(), bytes));
  }

  Status submit(nccl::Comm comm) const {
    const Collective call{.kind = sends_ ? Collective::Kind::kSend : Collective::Kind::kReceive,
                          .type = DataType::kUint8,
                          .peer = peer_,
                          .count = expected_.size()};
    return cli::Library().submit(call, buffer_.get(), buffer_.get(), comm, device_.stream());
  }

  // Also waits for it, and checks it.
  void pass(nccl::Comm comm) const {
    must(submit(comm));
    must(await_stream(device_, comm));
    Bytes found(expected_.size());
    must(device_.copy(found.data(), buffer_.get(), found.size()));
    EXPECT_TRUE(found == expected_) << "the message to or from rank " << peer_ << " differs";
  }

 private:
  const cli::Device& device_;
  bool sends_;
  int peer_;
  Bytes expected_;
  cli::Buffer buffer_;
};

}  // namespace gangway::test
