#include <sodium.h>
#include <sys/resource.h>

#include <random>

#include "base/random.h"
#include "rendezvous/compress.h"
#include "rendezvous/hosting.h"
#include "rendezvous/session.h"
#include "rendezvous/unique_id.h"
#include "socket/accept_queue.h"
#include "socket/dial.h"
#include "socket/interfaces.h"
#include "support/expect.h"
#include "support/machine.h"

namespace gangway::test {
namespace {

using std::chrono::seconds;

TEST(UniqueId, KeepsTheHostsThatFit) {
  const std::string long_host = "2001:db8:1111:2222:3333:4444:5555:6666";
  const UniqueId id{random_bytes<32>(),
                    {random_bytes<8>(),
                     1234,
                     {"192.0.2.1", long_host, long_host, long_host, long_host, "127.0.0.1"}}};
  const UniqueId back = must(UniqueId::unpack(id.pack()));
  EXPECT_EQ(back.key, id.key);
  EXPECT_EQ(back.root.name, id.root.name);
  EXPECT_EQ(back.root.port, 1234);
  EXPECT_EQ(back.root.hosts,
            (std::vector<std::string>{"192.0.2.1", long_host, long_host, long_host, long_host}));
}

TEST(UniqueId, AHostNameTooLongForItComesFromTheEnvironment) {
  const std::string host = std::string(60, 'a') + "." + std::string(60, 'b') + ".example";
  const ScopedVariable address("NCCL_COMM_ID", host + ":7");
  const UniqueId id = must(UniqueId::from_address(host + ":7", ""));
  EXPECT_EQ(must(UniqueId::unpack(id.pack())).root.hosts, std::vector{host});
}

TEST(UniqueId, ForeignAndNewerIdsAreNamed) {
  EXPECT_EQ(cause_of(UniqueId::unpack({})), "foreign-id");
  PackedId newer = UniqueId().pack();
  ++newer[sizeof kMagic];
  EXPECT_EQ(cause_of(UniqueId::unpack(newer)), "version-mismatch");
}

TEST(UniqueId, HasRoomForTheAddressesOfAMachineWithManyCards) {
  UniqueId id{{1}, {{2}, 80, {"2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff"}}};
  for (int card = 0; card < 11; ++card) id.root.hosts.push_back(text("192.168.{}.100", 100 + card));
  EXPECT_EQ(must(UniqueId::unpack(id.pack())).root.hosts, id.root.hosts);
}

TEST(Compressed, AThousandLikeContributionsCostLittleMoreThanTheirDifferences) {
  std::vector<std::string> all{"", std::string(1000, 'x')};
  for (int rank = 0; rank < 1000; ++rank) all.push_back(text("{:-^200}", 1000 + rank));
  Compressed compressed = must(Compressed::of(all));
  EXPECT_LT(compressed.deflated.size(), 8000);
  EXPECT_EQ(must(compressed.open()), all);
  compressed.deflated.pop_back();
  EXPECT_FALSE(compressed.open());
}

TEST(Root, ServesAThousandRanksAndTellsEachOnlyWhatItAsks) {
  const int ranks = is_slow_build() ? 128 : 1024;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < 8192) GTEST_SKIP() << "this process may not open enough files";
  limit.rlim_cur = limit.rlim_max;  // All the ranks are in it too.
  ::setrlimit(RLIMIT_NOFILE, &limit);
  const UniqueId id = must(make_fresh_id());
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      Session session(id, rank, ranks, seconds(60));
      const std::vector wanted{(rank + 7) % ranks, rank / 2};
      EXPECT_EQ(session.gather_from(wanted, rank).value_or(std::vector<int>()), wanted);
      const auto all = session.all_gather(rank, /*last_round=*/true).value_or(std::vector<int>());
      EXPECT_TRUE(std::ssize(all) == ranks && std::ranges::is_sorted(all) &&
                  all.back() == ranks - 1);
    });
  }
}

TEST(Root, AnswersItsOwnProcessLast) {
  const UniqueId id = must(make_fresh_id());
  const Deadline deadline = after(seconds(30));
  const auto ask = [&](int rank) {
    std::string noise(4 * kMiB, '\0');  // The root compresses its answer.
    std::minstd_rand random(rank + 1);
    for (char& byte : noise) byte = static_cast<char>(random());
    Connection root = must(dial({id.root, id.key, rank, "the root", deadline})).connection;
    must(root.send(Request{.ranks = 2,
                           .timeout_ms = 30'000,
                           .reminder_ms = 30'000,
                           .last_round = true,
                           .contribution = noise,
                           .holds_root = rank == 0},
                   deadline));
    return root;
  };
  const Connection here = ask(0);
  const Connection elsewhere = ask(1);
  // No socket holds so large an answer, so the root stays with the first until that is read.
  std::array watched{here.watch(), elsewhere.watch()};
  ASSERT_TRUE(poll_until(watched, deadline));
  ASSERT_EQ(watched[0].revents, 0);
  const Reply first = must(elsewhere.receive<Reply>(deadline));
  EXPECT_TRUE(must(here.receive<Reply>(deadline)).contributions.deflated ==
              first.contributions.deflated);
  retire_root(id);
}

TEST(UniqueId, FromAnAddress) {
  EXPECT_EQ(must(UniqueId::from_address("[::1]:80", "")).root.hosts.at(0), "::1");
  const UniqueId id = must(UniqueId::from_address("a:80", "s"));
  EXPECT_NE(must(UniqueId::from_address("a:80", "t")).key, id.key);
  EXPECT_EQ(must(UniqueId::from_address("b:80", "s")).key, id.key);
  EXPECT_NE(must(UniqueId::from_address("b:80", "s")).root.name, id.root.name);
  for (const char* bad : {"host", "host:", ":80", "host:0", "host:65536", "tcp://host:80", "::1"}) {
    EXPECT_FALSE(UniqueId::from_address(bad, "")) << bad;
  }
}

// Any local user can list the name, so a guess at the secret must cost a run of Argon2id.
TEST(UniqueId, TheSocketsNameAndTheKeyComeFromASlowHashOfTheSecret) {
  const auto stretch = [](std::string_view purpose) {
    const auto hash = [](const void* bytes, std::size_t size) {
      std::array<std::uint8_t, 32> digest{};
      crypto_generichash(digest.data(), digest.size(), static_cast<const unsigned char*>(bytes),
                         size, nullptr, 0);
      return digest;
    };
    std::array<unsigned char, 32> slow{};
    EXPECT_EQ(crypto_pwhash(slow.data(), slow.size(), "secret", 6,
                            hash(purpose.data(), purpose.size()).data(), 2, 19 * kMiB,
                            crypto_pwhash_ALG_ARGON2ID13),
              0);
    return hex(hash(slow.data(), slow.size()));
  };
  const UniqueId id = must(UniqueId::from_address("a:80", "secret"));
  EXPECT_EQ(hex(id.root.name), stretch("gangway socket a 80").substr(0, 16));
  EXPECT_EQ(hex(id.key), stretch("gangway key"));
}

class Calling : public ::testing::Test {
 protected:
  static Endpoint only_tcp(const Endpoint& endpoint) { return {{}, endpoint.port, {"127.0.0.1"}}; }

  static Result<Dialled> call(const Endpoint& endpoint, const Key& key) {
    return dial({endpoint, key, 5, "the listener", after(seconds(10))});
  }

  Connection answer() const {
    EXPECT_TRUE(poll_until(acceptor->watch(), after(seconds(10))));
    auto arrivals = must(acceptor->take());
    EXPECT_EQ(arrivals.size(), 1);
    EXPECT_EQ(arrivals.at(0).rank, 5);
    return std::move(arrivals.at(0).connection);
  }

  const Key key = random_bytes<32>();
  const std::unique_ptr<AcceptQueue> acceptor =
      must(AcceptQueue::listen(must(Listeners::open(random_bytes<8>(), 0, "127.0.0.1")), key));
};

TEST_F(Calling, PrefersAUnixSocketAndFallsBackToTcp) {
  EXPECT_TRUE(must(call(acceptor->endpoint(), key)).connection.carries_descriptors());
  EXPECT_TRUE(answer().carries_descriptors());

  const Dialled dialled = must(call(only_tcp(acceptor->endpoint()), key));
  EXPECT_FALSE(dialled.connection.carries_descriptors());
  EXPECT_TRUE(mentions(dialled.passed_over, "abstract socket: Connection refused"));
  EXPECT_TRUE(mentions(dialled.passed_over, "/tmp has no socket of the listener"));
  EXPECT_FALSE(mentions(dialled.passed_over, "No such file"));
  must(dialled.connection.send(std::string(10'000, 'x'), kNever));
  EXPECT_EQ(must(answer().receive<std::string>(kNever)), std::string(10'000, 'x'));
}

TEST_F(Calling, AWrongKeyIsNamedAndNeverArrives) {
  EXPECT_EQ(cause_of(call(only_tcp(acceptor->endpoint()), random_bytes<32>())), "wrong-key");
  EXPECT_TRUE(must(acceptor->take()).empty());
}

TEST_F(Calling, AClosedConnectionIsALostPeer) {
  must(call(acceptor->endpoint(), key));
  EXPECT_EQ(cause_of(answer().receive<int>(kNever)), "peer-lost");
}

TEST_F(Calling, ADroppedDescriptorIsAnError) {
  const Dialled dialled = must(call(acceptor->endpoint(), key));
  const Connection receiver = answer();
  const Descriptor sent(::dup(STDERR_FILENO));
  must(dialled.connection.send(1, kNever, &sent));

  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit none{0, before.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &none);
  Descriptor received;
  const Result<int> message = receiver.receive<int>(kNever, &received);
  ::setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_EQ(cause_of(message), "descriptor-limit");
}

TEST(Listeners, ServeADirectoryOfAnyLengthAndLeaveNothingInIt) {
  const TemporaryDirectory top;
  const auto directory = top.path() / std::string(200, 'd');
  std::filesystem::create_directory(directory);
  const ScopedVariable chosen("GANGWAY_DIR", directory);
  const SocketName name = random_bytes<8>();
  const SocketAddress address = must(file_address(directory, name));
  // What a killed job leaves behind.
  ASSERT_EQ(::bind(must(open_socket(AF_UNIX)).get(), address.get(), address.size), 0);
  {
    const Listeners listeners = must(Listeners::open(name, 0, "127.0.0.1"));
    EXPECT_EQ(::connect(must(open_socket(AF_UNIX)).get(), address.get(), address.size), 0);
    EXPECT_EQ(std::filesystem::status(directory / address.file).permissions(),
              std::filesystem::perms(0666));
  }
  EXPECT_TRUE(std::filesystem::is_empty(directory));
}

TEST(Interfaces, AreChosenByNcclsRules) {
  const auto chosen = [](const char* choice) {
    std::vector<std::string> names{"lo", "eth0", "eth0:1", "eth01", "ib0", "docker0"};
    std::erase_if(names, [&](const auto& name) { return !is_chosen_interface(name, choice); });
    return join(names, " ");
  };
  EXPECT_EQ(chosen(""), "lo eth0 eth0:1 eth01 ib0 docker0");
  EXPECT_EQ(chosen("ib, eth0,"), "eth0 eth0:1 eth01 ib0");
  EXPECT_EQ(chosen("=eth0,ib"), "eth0 eth0:1");
  EXPECT_EQ(chosen("ib0:1"), "ib0");
  EXPECT_EQ(chosen("^docker,lo"), "eth0 eth0:1 eth01 ib0");
  EXPECT_EQ(chosen("^=eth0,docker"), "lo eth01 ib0 docker0");
}

}  // namespace
}  // namespace gangway::test
