#include "comm/setup.h"

#include <algorithm>
#include <atomic>

#include "base/log.h"
#include "base/random.h"
#include "base/settings.h"
#include "comm/health.h"
#include "execute/cpu/executor.h"
#include "execute/fused/executor.h"
#include "execute/stream/executor.h"

namespace gangway {
namespace {

struct Card {
  Identity identity;
  Endpoint endpoint;

  static auto fields(auto& self) { return std::tie(self.identity, self.endpoint); }
};

// What a rank's negotiations came to.
struct Outcome {
  std::uint64_t smallest_inbox = UINT64_MAX;
  bool over_host = false;
  std::string complaint;  // About a pair that is slower than it need be.

  static auto fields(auto& self) {
    return std::tie(self.smallest_inbox, self.over_host, self.complaint);
  }
};

class Setup {
 public:
  Setup(const InitRequest& request, Session& session, Assembly& assembly)
      : request_(request), session_(session), assembly_(assembly) {}

  Status run() {
    GW_TRY(session_.open());
    GW_ASSIGN(const auto required, setting::kRequire.chosen());
    GW_ASSIGN(const auto context, request_.gpu);
    std::optional<cuda::SetupScope> scope;
    if (context) {
      scope.emplace(context->handle);
      GW_ASSIGN(assembly_.gpu, Gpu::open(*context));
    }
    GW_ASSIGN(const Identity identity, identify(context));
    GW_TRY(meet(identity));
    GW_ASSIGN(const Outcome outcome, join_neighbours(required));
    GW_ASSIGN(const auto outcomes, session_.all_gather(outcome));
    GW_ASSIGN(assembly_.executor, make_executor(channels(outcomes)));
    // Nobody starts until everybody can.
    GW_TRY(session_.all_gather(true, /*last_round=*/true));
    report(outcomes);
    return {};
  }

 private:
  Status meet(const Identity& identity) {
    GW_ASSIGN(auto listeners, Listeners::open(random_bytes<sizeof(SocketName)>()));
    const Key key = key_for_listener(session_.key(), listeners.endpoint().name);
    GW_ASSIGN(acceptor_, Acceptor::start(std::move(listeners), key));
    GW_ASSIGN(const auto cards, session_.all_gather(Card{identity, acceptor_->endpoint()}));
    std::vector<Endpoint> endpoints;
    for (const Card& card : cards) {
      identities_.push_back(card.identity);
      endpoints.push_back(card.endpoint);
    }
    GW_ASSIGN(assembly_.choice, choose_executor(identities_));
    GW_ASSIGN(auto peers, connect_peers(session_, *acceptor_, assembly_.neighbourhood, endpoints));
    for (Peer& peer : peers) assembly_.neighbours.push_back({std::move(peer), {}});
    return {};
  }

  Result<Outcome> join_neighbours(const std::vector<std::string>& required) {
    // All ranks take their pairs in one global order, in which pairs of equal key are disjoint.
    const int rank = request_.rank;
    std::vector<Neighbour*> order;
    for (Neighbour& neighbour : assembly_.neighbours) order.push_back(&neighbour);
    std::ranges::sort(order, {}, [&](const Neighbour* next) { return next->peer.rank ^ rank; });

    Outcome outcome;
    for (Neighbour* neighbour : order) {
      const Pair pair{rank, identities_[rank], neighbour->peer, identities_[neighbour->peer.rank],
                      assembly_.gpu ? &*assembly_.gpu : nullptr};
      GW_ASSIGN(neighbour->link,
                negotiate(pair, {all_routes(), required, assembly_.choice,
                                 assembly_.neighbourhood.peers(), session_.deadline()}));
      const Link& link = neighbour->link;
      outcome.smallest_inbox = std::min<std::uint64_t>(outcome.smallest_inbox, link.inbox_bytes);
      outcome.over_host |= link.route->medium == Medium::kHostMemory;
      if (outcome.complaint.empty() && link.is_slower_than_need_be()) {
        outcome.complaint = link.describe(rank, neighbour->peer.rank);
      }
    }
    return outcome;
  }

  Channels channels(const std::vector<Outcome>& outcomes) const {
    const Neighbourhood& neighbourhood = assembly_.neighbourhood;
    Channels channels{
        neighbourhood, {}, assembly_.choice.inbox_bytes(Medium::kGpuMemory, neighbourhood.peers())};
    for (const Outcome& outcome : outcomes) {
      channels.inbox_bytes = std::min<std::uint64_t>(channels.inbox_bytes, outcome.smallest_inbox);
      if (outcome.over_host) channels.medium = Medium::kHostMemory;
    }
    for (const auto& [peer, link] : assembly_.neighbours) {
      channels.ports.inbox[neighbourhood.port_of(peer.rank)] = link.method->inbox();
      channels.ports.outbox[neighbourhood.port_of(peer.rank)] = link.method->outbox();
    }
    return channels;
  }

  Result<std::unique_ptr<Executor>> make_executor(const Channels& channels) const {
    const ExecutorChoice& choice = assembly_.choice;
    switch (choice.kind) {
      case ExecutorChoice::Kind::kFused:
        return make_fused_executor(*assembly_.gpu, channels, choice.blocks);
      case ExecutorChoice::Kind::kStream:
        return make_stream_executor(*assembly_.gpu, channels, choice.blocks);
      case ExecutorChoice::Kind::kCpu: break;
    }
    return make_cpu_executor(
        channels, [&assembly = assembly_](int port) { return check_neighbour(assembly, port); });
  }

  void report(const std::vector<Outcome>& outcomes) const {
    log(Level::kInfo, text("rank {} of {} is ready, on the {} executor", request_.rank,
                           request_.ranks, assembly_.choice.name()));
    for (const Neighbour& neighbour : assembly_.neighbours) {
      log(Level::kInfo, neighbour.link.describe(request_.rank, neighbour.peer.rank));
    }
    // Once per job, however many pairs and communicators it has.
    static std::atomic<bool> warned = false;
    for (const Outcome& outcome : outcomes) {
      if (outcome.complaint.empty() || warned.exchange(true) || request_.rank != 0) continue;
      log(Level::kNotice, "this job is slower than it could be: " + outcome.complaint);
    }
  }

  const InitRequest& request_;
  Session& session_;
  Assembly& assembly_;
  std::unique_ptr<Acceptor> acceptor_;
  std::vector<Identity> identities_;
};

}  // namespace

Assembly::~Assembly() {
  std::optional<cuda::SetupScope> scope;
  if (gpu) scope.emplace(gpu->context().handle);
  executor.reset();
  neighbours.clear();
  gpu.reset();
}

Result<std::unique_ptr<Assembly>> assemble(const InitRequest& request) {
  GW_ASSIGN(const auto patience, setting::kInitTimeout.duration());
  Session session(request.id, request.rank, request.ranks, patience);
  auto assembly = std::make_unique<Assembly>(request.rank, request.ranks);
  Setup setup(request, session, *assembly);
  // The root hears of a failure before the peers see their connections close.
  if (const Status status = setup.run(); !status) return fail(session.abandon(status.error()));
  return assembly;
}

}  // namespace gangway
