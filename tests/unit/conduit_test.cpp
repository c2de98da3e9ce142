#include "route/net/conduit.h"

#include <cstring>
#include <deque>
#include <random>

#include "support/expect.h"

namespace gangway::net {
namespace {

// Holds what is sent until the test passes it on.
struct HeldTransport final : Transport {
  struct Sent {
    Envelope envelope;
    std::vector<std::byte> body;
  };

  std::span<const std::byte> address() const override { return {}; }
  Outcome connect(std::span<const std::byte> /*address*/, Endpoint& endpoint) override {
    endpoint.handle = this;
    return nullptr;
  }
  void close(Endpoint& endpoint) override { endpoint.handle = nullptr; }
  void send(Endpoint& /*endpoint*/, std::span<const std::byte> header,
            std::span<const std::byte> body, Operation& /*operation*/) override {
    Sent& message = sent.emplace_back(Sent{{}, {body.begin(), body.end()}});
    std::memcpy(&message.envelope, header.data(), sizeof(Envelope));
  }
  void take(const Body& body, std::byte* into, Operation& /*operation*/) override {
    std::copy_n(static_cast<const std::byte*>(body.handle), body.bytes, into);
  }
  bool progress() override { return false; }

  std::deque<Sent> sent;
};

struct End {
  End() {
    conduit.bank_at(0);
    test::must(conduit.connect(transport, "", {}));
    write_flag(doorbells.for_rank[0].freed, 1);
  }

  void hear_from(End& other, std::size_t index) {
    if (index >= other.transport.sent.size()) return;
    const auto message = other.transport.sent.begin() + static_cast<std::ptrdiff_t>(index);
    conduit.receive(transport, message->envelope,
                    {message->body.data(), message->body.size(), true});
    other.transport.sent.erase(message);
  }

  NetDoorbells doorbells{};
  std::vector<std::byte> inbox = std::vector<std::byte>(256 * kKiB);
  std::vector<std::byte> outbox = inbox;
  HeldTransport transport;
  Conduit conduit{doorbells, inbox, outbox};
};

// Enough messages for the counters to wrap, which overtake each other now and then.
TEST(Conduit, DeliversEveryMessageOnceAndInOrderWhateverTheTiming) {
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
        sender.doorbells.for_courier[0].tags[0] = sent;
        write_flag(sender.doorbells.for_rank[0].freed, 0);
        write_flag(sender.doorbells.for_courier[0].filled,
                   Extent{0, size_of_message(sent++)}.pack());
      } else if (event == 1 && read_flag(receiver.doorbells.for_rank[0].filled) != 0 &&
                 random() % seed == 0) {
        ASSERT_EQ(receiver.doorbells.for_rank[0].tags[0], read);
        ASSERT_EQ(receiver.inbox[size_of_message(read) - 1], static_cast<std::byte>(read));
        ++read;
        write_flag(receiver.doorbells.for_rank[0].filled, 0);
        write_flag(receiver.doorbells.for_courier[0].freed, 1);
      } else if (event == 2) {
        receiver.hear_from(sender, random() % 2);
      } else if (event == 3) {
        sender.hear_from(receiver, random() % 2);
      } else {
        End& end = event == 4 ? sender : receiver;
        end.conduit.advance(end.transport);
      }
      ASSERT_EQ(receiver.conduit.failure(), nullptr);
    }
  }
}

TEST(Conduit, RefusesWhatLiesBeyondItsInbox) {
  std::array<std::byte, 2> body{};
  for (const Envelope& envelope :
       {Envelope{.begin = 256 * kKiB - 1}, Envelope{.begin = UINT32_MAX}, Envelope{.row = kRows}}) {
    End end;
    end.conduit.receive(end.transport, envelope, {body.data(), body.size(), true});
    EXPECT_NE(end.conduit.failure(), nullptr);
  }
}

}  // namespace
}  // namespace gangway::net
