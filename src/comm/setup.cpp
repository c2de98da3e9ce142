#include "comm/setup.h"

#include <atomic>

#include "base/log.h"
#include "base/random.h"
#include "base/settings.h"
#include "comm/tiers.h"
#include "comm/wiring.h"
#include "topology/survey.h"

namespace gangway {
namespace {

struct Card {
  Identity identity;
  Endpoint endpoint;

  static auto fields(auto& self) { return std::tie(self.identity, self.endpoint); }
};

class Setup {
 public:
  Setup(const InitRequest& request, Session& session, Assembly& assembly)
      : request_(request), session_(session), assembly_(assembly) {}

  Status run() {
    GW_TRY(session_.open());
    GW_ASSIGN(const auto required, setting::kRequire.chosen());
    GW_ASSIGN(const auto probe_time, setting::kProbeTimeout.duration());
    GW_ASSIGN(const auto context, request_.gpu);
    std::optional<cuda::SetupScope> scope;
    if (context) {
      scope.emplace(context->handle);
      GW_ASSIGN(assembly_.gpu, Gpu::open(*context));
    }
    GW_ASSIGN(const Identity identity, identify(context));
    GW_TRY(meet(identity));
    GW_ASSIGN(assembly_.choice, choose_executor(identities_));
    GW_ASSIGN(const auto views, gather_views(identity));
    const Topology topology(identities_, views);
    GW_ASSIGN(const auto edges, wire_up({session_, *acceptor_, identities_, endpoints_, topology,
                                         required, probe_time},
                                        assembly_));
    GW_ASSIGN(assembly_.executor, make_executor(assembly_, edges));
    // Nobody starts until everybody can.
    GW_TRY(session_.all_gather(true, /*last_round=*/true));
    report(edges);
    return {};
  }

 private:
  Status meet(const Identity& identity) {
    GW_ASSIGN(auto listeners, Listeners::open(random_bytes<sizeof(SocketName)>()));
    const Key key = key_for_listener(session_.key(), listeners.endpoint().name);
    GW_ASSIGN(acceptor_, Acceptor::start(std::move(listeners), key));
    GW_ASSIGN(const auto cards, session_.all_gather(Card{identity, acceptor_->endpoint()}));
    for (const Card& card : cards) {
      identities_.push_back(card.identity);
      endpoints_.push_back(card.endpoint);
    }
    return {};
  }

  Result<std::vector<Machine>> gather_views(const Identity& identity) {
    if (!Topology::needs_views(identities_)) return {};
    return session_.all_gather(survey(identity.gpu->bus_id));
  }

  void report(const std::vector<Edge>& edges) const {
    log(Level::kInfo, text("rank {} of {} is ready, on the {} executor", request_.rank,
                           request_.ranks, assembly_.choice.name()));
    if (const auto ignored = ignored_variables(); !ignored.empty()) {
      log(Level::kInfo, "these variables have no effect: " + join(ignored, ", "));
    }
    for (const Neighbour& neighbour : assembly_.neighbours) {
      log(Level::kInfo, neighbour.link.describe(request_.rank, neighbour.peer.rank));
    }
    for (std::size_t ring = 0; request_.rank == 0 && ring < assembly_.rings.size(); ++ring) {
      log(Level::kInfo, text("ring {}: {}", ring, ring_text(assembly_.rings[ring])));
    }
    // Once per job, however many pairs and communicators it has.
    static std::atomic<bool> warned = false;
    for (const Edge& edge : edges_on(assembly_.rings, edges)) {
      if (edge.complaint.empty() || warned.exchange(true) || request_.rank != 0) continue;
      log(Level::kNotice, "this job is slower than it could be: " + edge.complaint);
    }
  }

  const InitRequest& request_;
  Session& session_;
  Assembly& assembly_;
  std::unique_ptr<Acceptor> acceptor_;
  std::vector<Identity> identities_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace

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
