#include "route/net/connection.h"

#include <cstring>
#include <deque>
#include <random>

#include "support/expect.h"

namespace gangway::net {
namespace {

// Holds what is sent until the test passes it on.
struct HeldUcx final : UcxModule {
  struct Sent {
    Header header;
    std::vector<std::byte> body;
    bool eager;
  };

  std::span<const std::byte> address() const override { return {}; }
  Outcome register_memory(std::span<std::byte> /*memory*/, Region& /*region*/) override {
    return nullptr;
  }
  void deregister(Region& /*region*/) override {}
  void connect(std::span<const std::byte> /*address*/, Endpoint& endpoint) override {
    endpoint.handle = this;
  }
  void close(Endpoint& endpoint) override { endpoint.handle = nullptr; }
  void send(Endpoint& /*endpoint*/, std::span<const std::byte> header_bytes,
            std::span<const std::byte> body, Region /*region*/, bool eager,
            Operation& /*operation*/) override {
    Sent& message = sent.emplace_back(Sent{{}, {body.begin(), body.end()}, eager});
    std::memcpy(&message.header, header_bytes.data(), sizeof(Header));
  }
  void fetch(const Body& body, std::byte* into, Region /*region*/,
             Operation& /*operation*/) override {
    std::copy_n(static_cast<const std::byte*>(body.handle), body.bytes, into);
  }
  bool progress() override { return false; }

  std::deque<Sent> sent;
};

struct End {
  End() {
    connection.bank_at(0);
    connection.connect(std::make_unique<Endpoint>(Endpoint{&ucx}), {});
    write_flag(doorbells.for_rank[0].freed, 1);
  }

  void hear_from(End& other, std::size_t index) {
    if (index >= other.ucx.sent.size()) return;
    const auto message = other.ucx.sent.begin() + static_cast<std::ptrdiff_t>(index);
    connection.receive(ucx, message->header,
                       {message->body.data(), message->body.size(), message->eager});
    other.ucx.sent.erase(message);
  }

  void ring(std::size_t bytes) {
    write_flag(doorbells.for_rank[0].freed, 0);
    write_flag(doorbells.for_proxy[0].filled, Extent{0, bytes}.pack());
  }

  bool has_flushed() {
    connection.advance(ucx);
    return read_flag(doorbells.flush.done) != 0;
  }

  NetDoorbells doorbells{};
  std::vector<std::byte> boxes = std::vector<std::byte>(512 * kKiB);
  std::span<std::byte> inbox = std::span(boxes).first(256 * kKiB);
  std::span<std::byte> outbox = std::span(boxes).last(256 * kKiB);
  HeldUcx ucx;
  NetConnection connection{doorbells, boxes, /*largest_fragment=*/80 * kKiB};
};

// Enough messages for the counters to wrap, which overtake each other now and then.
TEST(NetConnection, DeliversEveryMessageOnceAndInOrderWhateverTheTiming) {
  constexpr std::uint32_t kMessages = 600;
  const auto size_of_message = [](std::uint32_t number) {
    return (number % 7 < 2 ? 200 : 1) * kKiB;
  };
  for (int seed = 1; seed <= 5; ++seed) {
    std::mt19937 random(seed);
    End sender;
    End receiver;
    std::uint32_t sent = 0;
    std::uint32_t read = 0;
    for (int turn = 0; read < kMessages; ++turn) {
      ASSERT_LT(turn, 200'000) << "stuck at message " << read;
      const auto event = random() % 6;
      if (event == 0 && sent < kMessages && read_flag(sender.doorbells.for_rank[0].freed) != 0) {
        std::memset(sender.outbox.data(), static_cast<int>(sent), size_of_message(sent));
        sender.doorbells.for_proxy[0].tags[0] = sent;
        sender.ring(size_of_message(sent++));
      } else if (event == 1 && read_flag(receiver.doorbells.for_rank[0].filled) != 0 &&
                 random() % seed == 0) {
        ASSERT_EQ(receiver.doorbells.for_rank[0].tags[0], read);
        for (std::size_t at = 0; at < size_of_message(read); at += kKiB) {
          ASSERT_EQ(receiver.inbox[at + kKiB - 1], static_cast<std::byte>(read));
        }
        ++read;
        write_flag(receiver.doorbells.for_rank[0].filled, 0);
        write_flag(receiver.doorbells.for_proxy[0].freed, 1);
      } else if (event == 2) {
        receiver.hear_from(sender, random() % 2);
      } else if (event == 3) {
        sender.hear_from(receiver, random() % 2);
      } else {
        End& end = event == 4 ? sender : receiver;
        end.connection.advance(end.ucx);
      }
      ASSERT_TRUE(receiver.connection.health());
    }
  }
}

TEST(NetConnection, AFlushEndsWithTheLastAcknowledgementThoughNothingHasBeenRead) {
  End sender;
  End receiver;
  sender.ring(200 * kKiB);
  write_flag(sender.doorbells.flush.requested, 1);
  for (int fragment = 0; fragment < 3; ++fragment) {
    EXPECT_FALSE(sender.has_flushed());
    receiver.hear_from(sender, 0);
    receiver.connection.advance(receiver.ucx);
    EXPECT_FALSE(sender.has_flushed());
    sender.hear_from(receiver, 0);
  }
  EXPECT_TRUE(sender.has_flushed());
}

TEST(NetConnection, APeerThatHasLeftOwesNoAcknowledgementButCannotHaveHadWhatWasNotSent) {
  End sender;
  sender.connection.peer_has_left();
  for (const bool fits_the_window : {true, false}) {
    sender.ring(200 * kKiB);
    write_flag(sender.doorbells.flush.done, 0);
    write_flag(sender.doorbells.flush.requested, 1);
    EXPECT_EQ(sender.has_flushed(), fits_the_window);
  }
}

TEST(NetConnection, RefusesWhatLiesBeyondItsInbox) {
  std::array<std::byte, 2> body{};
  for (const Header& header :
       {Header{.begin = 256 * kKiB - 1, .bytes = 2}, Header{.begin = UINT32_MAX, .bytes = 2},
        Header{.bytes = 1}, Header{.bytes = 4, .offset = 3}, Header{.bytes = 2, .row = kRows},
        Header{.bytes = 2, .number = 8}}) {
    End end;
    end.connection.receive(end.ucx, header, {body.data(), body.size(), true});
    EXPECT_FALSE(end.connection.health());
  }
}

}  // namespace
}  // namespace gangway::net
