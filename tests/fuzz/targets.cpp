#include "fuzz/targets.h"

#include <sys/socket.h>

#include "broker/metrics.h"
#include "broker/request_parser.h"
#include "channel/doorbells.h"
#include "fuzz/readers.h"
#include "fuzz/transfers.h"
#include "rendezvous/compress.h"
#include "rendezvous/messages.h"
#include "rendezvous/unique_id.h"
#include "socket/connection.h"
#include "socket/handshake.h"
#include "topology/merge.h"
#include "topology/path.h"

namespace gangway::test {
namespace {

template <class T>
std::string framed(const T& message) {
  return wire::encode(wire::encode(message));
}

// The far end has sent the input, and then nothing more.
std::array<Descriptor, 2> socket_holding(std::string_view input) {
  auto ends = open_socket_pair().value();
  ::send(ends[1].get(), input.data(), input.size(), MSG_NOSIGNAL);
  ::shutdown(ends[1].get(), SHUT_WR);
  return ends;
}

int feed_broker_requests(std::string_view input) {
  broker::RequestParser parser;
  int understood = 0;
  // In pieces of changing size.
  for (std::size_t piece = input.size() % 7 + 1; !input.empty(); piece = piece * 5 % 97) {
    insist(parser.wanted() > 0 && parser.wanted() <= kLargestBrokerRequest, "bounded memory");
    const std::string_view bytes = input.substr(0, std::min(piece, parser.wanted()));
    input.remove_prefix(bytes.size());
    const auto request = parser.take(bytes);
    if (!request) break;
    if (!*request) continue;
    insist((*request)->slot_bytes <= 2 * Extent::kLargestBox, "bounded slots");
    insist((*request)->label.size() <= kLongestLabel, "bounded label");
    ++understood;
  }
  return understood;
}

std::vector<std::string> broker_request_seeds() {
  const auto request = [](const BrokerRequest& content) {
    return framed(BrokerFrame::of(content));
  };
  return {request({BrokerRequest::kEnrol, {1}, 4 * kMiB, {}, "rank 0"}) +
              request({.kind = BrokerRequest::kJoin, .ticket = {2}}),
          request({.kind = BrokerRequest::kEnrolWithoutSlots}),
          request({.kind = BrokerRequest::kListen, .ticket = {3}, .label = "an owner"}),
          request({.kind = BrokerRequest::kCall, .ticket = {3}}),
          request({.kind = BrokerRequest::kReport})};
}

int feed_broker_report(std::string_view input) {
  const auto report = wire::decode<broker::Report>(input);
  if (!report) return 0;
  for (const std::string& line : split(broker::metrics_text(*report), '\n')) {
    insist(line.starts_with("gangway_broker_") || line.starts_with("# "), "text stays in its line");
  }
  return 1;
}

std::vector<std::string> broker_report_seeds() {
  return {wire::encode(broker::Report{.version = "0.1", .gpus = {{"GPU-1\n", "a GPU"}}})};
}

int feed_doorbell(std::string_view input) {
  const auto word = wire::decode<std::uint32_t>(input.substr(0, 4));
  const auto extent = Extent::unpack(word.value_or(0), 6 * kMiB);
  if (!extent) return 0;
  insist(extent->begin <= extent->end && extent->end <= 6 * kMiB, "within the box");
  insist(extent->pack() == *word, "one meaning");
  return 1;
}

std::vector<std::string> doorbell_seeds() { return {wire::encode(Extent{kKiB, 6 * kMiB}.pack())}; }

// What counts as understood here is a hello that earns a look at the proof after it.
int feed_handshake(std::string_view input) {
  int understood = 0;
  for (const bool listens : {true, false}) {
    auto ends = socket_holding(input);
    Handshake handshake =
        listens ? Handshake(std::move(ends[0]), [](const KeyId& /*id*/) { return Key{7}; })
                : Handshake(std::move(ends[0]), Key{7});
    Result<bool> done = false;
    while (done && !*done) done = handshake.advance();
    insist(!done && !handshake.proven(), "no way in without the key");
    understood += done.error().cause == &cause::kWrongKey ? 1 : 0;
  }
  return understood;
}

std::vector<std::string> handshake_seeds() {
  return {wire::encode(kMagic) + wire::encode(kProtocolVersion) + std::string(100, 'x')};
}

template <class T>
int count_messages(std::string_view input) {
  auto ends = socket_holding(input);
  const Connection connection(std::move(ends[0]), "the fuzzer");
  int understood = 0;
  while (const auto message = connection.receive<T>(kNever)) {
    if (message->failure) describe(message->failure->open());
    ++understood;
  }
  return understood;
}

int feed_root_messages(std::string_view input) {
  return count_messages<Request>(input) + count_messages<Reply>(input);
}

std::vector<std::string> root_message_seeds() {
  const SentError failure{2, "peer-lost", "rank 1"};
  return {framed(Request{2, "host", 1000, 500, false, "card", std::nullopt}) +
              framed(Request{2, "host", 1000, 500, true, "", failure}),
          framed(Reply{{1, "a"}, failure})};
}

// zlib's checksum stops nearly every mutation, so one that gets as far as zlib counts as
// understood.
int feed_compressed(std::string_view input) {
  const auto compressed = wire::decode<Compressed>(input);
  const auto all = compressed.and_then(&Compressed::open);
  if (all) insist(Compressed::of(*all).and_then(&Compressed::open) == *all, "it compresses again");
  return compressed ? 1 : 0;
}

std::vector<std::string> compressed_seeds() {
  return {wire::encode(Compressed::of({"rank 0 of many", "rank 1 of many"}).value())};
}

int feed_unique_id(std::string_view input) {
  PackedId packed{};
  input.copy(packed.data(), packed.size());
  const auto id = UniqueId::unpack(packed);
  if (id) insist(UniqueId::unpack(id->pack()).value().key == id->key, "it packs again");
  return id ? 1 : 0;
}

std::vector<std::string> unique_id_seeds() {
  const PackedId packed = UniqueId{{1}, {{2}, 4000, {"192.0.2.1", "2001:db8::1"}}}.pack();
  return {{packed.begin(), packed.end()}};
}

int feed_views(std::string_view input) {
  const auto views = wire::decode<std::vector<Machine>>(input);
  if (!views) return 0;
  const Machine merged = merge(*views);
  for (const GpuNode& gpu : merged.gpus) {
    insist(path_between(gpu, merged.gpus.front()).speed(false) ==
               path_between(merged.gpus.front(), gpu).speed(false),
           "a path is the same both ways");
  }
  return 1;
}

std::vector<std::string> view_seeds() {
  const GpuNode first{{"a", {"root", "x"}, 0}, "GPU-a", {{LinkEnd::kGpu, "b", 2}}};
  const GpuNode second{{"b", {"root", "y"}, 1}, "GPU-b", {{LinkEnd::kSwitch, "", 4}}};
  return {
      wire::encode(std::vector<Machine>{{{first}, {{{"c"}, "eth0"}}, {0}}, {{second}, {}, {1}}})};
}

}  // namespace

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector<FuzzTarget> targets = [] {
    std::vector<FuzzTarget> all{{"broker_requests", feed_broker_requests, broker_request_seeds},
                                {"broker_report", feed_broker_report, broker_report_seeds},
                                {"compressed", feed_compressed, compressed_seeds},
                                {"doorbell", feed_doorbell, doorbell_seeds},
                                {"handshake", feed_handshake, handshake_seeds},
                                {"root_messages", feed_root_messages, root_message_seeds},
                                {"unique_id", feed_unique_id, unique_id_seeds},
                                {"views", feed_views, view_seeds}};
    std::ranges::copy(reader_targets(), std::back_inserter(all));
    std::ranges::copy(transfer_targets(), std::back_inserter(all));
    return all;
  }();
  return targets;
}

}  // namespace gangway::test
