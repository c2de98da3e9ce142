#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "base/random.h"
#include "base/settings.h"
#include "peer/peer_table.h"
#include "support/expect.h"

// This program links only the link layer. Two processes that know a key and each other's addresses
// pass bytes over each route, with no rendezvous, plan, executor or communicator.

namespace gangway::test {
namespace {

constexpr int kNoGpu = 77;
constexpr std::size_t kBytes = 300 * kKiB;

std::vector<std::byte> bytes_of(int rank) {
  std::mt19937 random(rank);
  std::vector<std::byte> bytes(kBytes);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(1 + random() % 255);
  return bytes;
}

void copy(const Gpu* gpu, void* to, const void* from, std::size_t bytes) {
  if (gpu == nullptr) {
    std::memcpy(to, from, bytes);
    return;
  }
  must(GW_CUDA(cuMemcpyAsync, static_cast<std::byte*>(to), static_cast<const std::byte*>(from),
               bytes, gpu->stream()));
  must(cuda::finish(gpu->stream()));
}

void swap_bytes(const ChannelView& view, const Gpu* gpu, int rank) {
  copy(gpu, view.outbox + view.first_slot, bytes_of(rank).data(), kBytes);
  const std::size_t begin = view.proxy_offset + view.first_slot;
  const std::uint32_t filled = view.traits.proxied ? Extent{begin, begin + kBytes}.pack() : 1;
  if (gpu == nullptr) {
    write_flag(view.signals.peers->filled, filled);
  } else {
    copy(gpu, &view.signals.peers->filled, &filled, sizeof filled);
  }
  for (std::uint32_t arrived = 0; arrived == 0; ::usleep(1000)) {
    if (gpu == nullptr) {
      arrived = read_flag(view.signals.own->filled);
    } else {
      copy(gpu, &arrived, &view.signals.own->filled, sizeof arrived);
    }
  }
  std::vector<std::byte> received(kBytes);
  copy(gpu, received.data(), view.inbox + view.first_slot, kBytes);
  EXPECT_TRUE(received == bytes_of(1 - rank));
}

// `other` carries nothing but the two addresses.
int run_end(int rank, const std::string& route, const Key& key, const Connection& other) {
  ::alarm(60);
  const auto context = must(choose_gpu());
  if (!context && route != "host" && route != "net") return kNoGpu;
  std::optional<cuda::SetupScope> scope;
  std::optional<Gpu> opened;
  if (context) {
    scope.emplace(context->handle);
    opened = must(Gpu::open(*context));
  }
  const Gpu* gpu = opened ? &*opened : nullptr;
  PeerSettings settings = must(PeerSettings::read());
  settings.required_routes = {route};
  const auto peers = must(PeerTable::open(
      {rank, must(identify(context)), key, random_bytes<sizeof(SocketName)>(), gpu, settings}));

  std::vector<Endpoint> endpoints(2, peers->own_endpoint());
  must(other.send(endpoints[rank], kNever));
  endpoints[1 - rank] = must(other.receive<Endpoint>(kNever));
  peers->set_endpoints(endpoints);
  must(peers->start(/*accepts_more=*/true, kNever));
  must(peers->connect(1 - rank, {[](const ChannelTraits& /*traits*/) {
                        return RegionSizes{0, 2 * kMiB};
                      }}));

  const Link& link = peers->at(1 - rank).link;
  EXPECT_EQ(link.route->name, route);
  swap_bytes(link.channel(Use::kLargeFifo), gpu, rank);
  peers->control().send_tagged(1 - rank, "done", "");
  EXPECT_TRUE(peers->control().receive_tagged(1 - rank, "done"));
  return ::testing::Test::HasFailure() ? 1 : 0;
}

class LinkLayer : public ::testing::TestWithParam<std::string> {};

TEST_P(LinkLayer, PassesBytesBetweenTwoProcessesWithoutACommunicator) {
  if (GetParam() == "relay" && setting::kDirectory.value().empty()) {
    GTEST_SKIP() << "this needs `gangway broker -- link_tests`";
  }
  const Key key = random_bytes<sizeof(Key)>();
  std::array<int, 2> sockets{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets.data()), 0);
  std::array<pid_t, 2> children{};
  for (int rank = 0; rank < 2; ++rank) {
    const Connection other(Descriptor(sockets.at(rank)), "the other process");
    children.at(rank) = ::fork();
    if (children.at(rank) != 0) continue;
    int status = 1;
    EXPECT_NO_THROW(status = run_end(rank, GetParam(), key, other));
    std::fflush(nullptr);
    ::_exit(status);
  }
  std::array<int, 2> statuses{-1, -1};
  for (int rank = 0; rank < 2; ++rank) ::waitpid(children.at(rank), &statuses.at(rank), 0);
  if (WEXITSTATUS(statuses[0]) == kNoGpu) GTEST_SKIP() << "there is no GPU here";
  EXPECT_EQ(statuses, (std::array{0, 0}));
}

INSTANTIATE_TEST_SUITE_P(, LinkLayer, ::testing::Values("direct", "relay", "host", "net"),
                         [](const auto& route) { return route.param; });

}  // namespace
}  // namespace gangway::test
