#include "comm/setup.h"

#include "base/settings.h"
#include "comm/announcement.h"
#include "comm/disposal.h"
#include "comm/handover.h"
#include "comm/teams.h"
#include "comm/tiers.h"
#include "comm/wiring.h"
#include "rendezvous/interfaces.h"
#include "topology/nearness.h"
#include "topology/survey.h"
#include "topology/sysfs.h"

namespace gangway {
namespace {

constexpr std::chrono::seconds kTimeBeforeReminder(30);

// What each rank found when it looked for NCCL.
struct Finding {
  int version = 0;
  std::string failure;

  static auto fields(auto& self) { return std::tie(self.version, self.failure); }
};

Status require_one_nccl(std::span<const Finding> findings) {
  for (std::size_t rank = 0; rank < findings.size(); ++rank) {
    const auto& [version, failure] = findings[rank];
    if (version == 0) return fail(cause::kNcclNotFound, "rank {}: {}", rank, failure);
    if (version != findings[0].version) {
      return fail(cause::kNcclNotFound, "rank 0 has NCCL {} and rank {} has {}",
                  findings[0].version, rank, version);
    }
  }
  return {};
}

class Setup {
 public:
  Setup(const InitRequest& request, Session& session, Assembly& assembly)
      : request_(request), session_(session), assembly_(assembly), roster_(assembly.roster) {}

  // NCCL's id, if the communicator is handed over.
  Result<std::optional<PackedId>> run() {
    GW_TRY(session_.open());
    GW_TRY(read_settings());
    GW_ASSIGN(const auto context, request_.gpu);
    std::optional<cuda::SetupScope> scope;
    if (context) scope.emplace(context->handle);
    GW_TRY(swap_cards(context));
    GW_ASSIGN(decision_, decide_by_settings(cards_));
    GW_TRY(gather_views());
    if (!decision_) decision_ = decide_by_machines(cards_);
    GW_ASSIGN(auto id, try_handing_over());
    if (id) return id;

    if (context) {
      GW_ASSIGN(assembly_.gpu, Gpu::open(*context));
    }
    GW_TRY(join_neighbours());
    if (!decision_) decision_ = decide_by_routes(cards_, *topology_, edges_);
    GW_ASSIGN(id, try_handing_over());
    if (id) return id;

    GW_TRY(require_all_joined(edges_));
    GW_TRY(equip());
    // Nobody starts until everybody can.
    GW_TRY(last_round(true));
    announce({assembly_, *topology_, edges_, request_.name, decision_->reason, 0, cards_});
    return std::nullopt;
  }

  // After a failure, which may be that a rank was killed.
  void clear_away(Error& error) {
    // A peer that waits for this rank to accept its call seems missing to the root.
    if (acceptor_ && error.cause == &cause::kRankMissing) {
      if (const Status accepting = acceptor_->status(); !accepting) error = accepting.error();
    }
    if (assembly_.monitor) error.shown = assembly_.monitor->fail_for_good(error).value().shown;
    for (const Card& card : cards_) remove_socket_files(card.name);
  }

 private:
  Status read_settings() {
    roster_.key = session_.key();
    GW_ASSIGN(roster_.required_routes, setting::kRequire.chosen());
    GW_ASSIGN(roster_.probe_time, setting::kProbeTimeout.duration());
    GW_ASSIGN(timeouts_, Timeouts::from_settings());
    roster_.silence = timeouts_.silence;
    return {};
  }

  template <class T>
  Result<std::vector<T>> last_round(const T& own) {
    if (request_.parent) request_.parent->until_last_round.reset();
    auto all = session_.all_gather(own, /*last_round=*/true);
    if (request_.parent) request_.parent->until_answered.reset();
    return all;
  }

  Status swap_cards(const std::optional<cuda::Context>& context) {
    GW_ASSIGN(Card own, Card::draw_up(context));
    own.holds_root = session_.holds_root();
    own.most_blocks = request_.most_blocks;
    own.nccl_has_fast_network |= context && request_.successor.has_network_plugin();
    GW_ASSIGN(cards_, session_.all_gather(own));
    for (const Card& card : cards_) roster_.identities.push_back(card.identity);
    if (const auto holder = std::ranges::find_if(cards_, &Card::holds_root);
        holder != cards_.end()) {
      session_.name_root_holder(static_cast<int>(holder - cards_.begin()));
    }
    const int most_blocks = std::ranges::min(cards_, {}, &Card::most_blocks).most_blocks;
    GW_ASSIGN(assembly_.choice, choose_executor(roster_.identities, most_blocks));
    return {};
  }

  // Beyond a mesh, a rank has no use for the views of other machines.
  Status gather_views() {
    std::vector<Machine> views;
    if (Topology::needs_views(roster_.identities)) {
      const Identity& self = own_card().identity;
      std::vector<int> wanted;
      for (int rank = 0; rank < request_.ranks; ++rank) {
        if (request_.ranks <= kMaxPorts || roster_.identities[rank].boot_id == self.boot_id)
          wanted.push_back(rank);
      }
      const Machine own = survey(self.gpu->bus_id);
      GW_ASSIGN(auto gathered, session_.gather_from(wanted, own));
      views.resize(request_.ranks);
      for (std::size_t index = 0; index < wanted.size(); ++index)
        views[wanted[index]] = std::move(gathered[index]);
      GW_ASSIGN(const auto withheld,
                session_.all_gather(find_withheld_neighbour(cards_, request_.rank, own)));
      for (int rank = 0; rank < request_.ranks; ++rank)
        cards_[rank].withheld_neighbour = withheld[rank];
    }
    topology_.emplace(roster_.identities, views);
    return {};
  }

  Result<std::optional<PackedId>> try_handing_over() {
    if (!decision_ || decision_->choice == Decision::kKeep) return std::nullopt;
    const Result<int> version = request_.successor.load();
    GW_ASSIGN(
        const auto findings,
        session_.all_gather(Finding{version.value_or(0), version ? "" : version.error().detail}));
    if (const Status found = require_one_nccl(findings); !found) {
      if (decision_->choice == Decision::kMustHandOver) return fail(found.error());
      decision_ = {Decision::kKeep, "there is no NCCL to hand over to: " + found.error().detail};
      return std::nullopt;
    }

    PackedId id{};
    if (request_.rank == 0) {
      GW_ASSIGN(id, request_.successor.make_id());
    }
    acceptor_.reset();
    const std::string own(id.data(), request_.rank == 0 ? id.size() : 0);
    GW_ASSIGN(const auto ids, last_round(own));
    ids.front().copy(id.data(), id.size());
    announce({assembly_, *topology_, {}, request_.name, decision_->reason, *version, cards_});
    return id;
  }

  Status join_neighbours() {
    GW_ASSIGN(assembly_.loop, EventLoop::of_process());
    GW_ASSIGN(auto listeners, Listeners::open(own_card().name));
    GW_ASSIGN(acceptor_, AcceptQueue::listen(std::move(listeners),
                                             key_for_listener(roster_.key, own_card().name)));
    GW_ASSIGN(roster_.endpoints,
              session_.all_gather(with_nearest_hosts_first(acceptor_->endpoint())));
    std::vector<std::string> machines;
    machines.reserve(roster_.identities.size());
    for (const Identity& identity : roster_.identities) machines.push_back(identity.boot_id);
    const Islands islands(machines);
    assembly_.islands = islands_worth_having(islands);
    GW_ASSIGN(edges_, wire_up({session_, *acceptor_, *topology_, islands, cards_[0].wants_report},
                              assembly_));
    return {};
  }

  // Peers take the first that works.
  Endpoint with_nearest_hosts_first(Endpoint endpoint) const {
    const std::optional<GpuIdentity>& gpu = own_card().identity.gpu;
    if (!gpu || endpoint.hosts.size() <= 2) return endpoint;
    const Sysfs sysfs;
    const std::vector<Nic> nics =
        by_nearness(sysfs.nics(), sysfs.place_of(gpu->bus_id), request_.rank);
    std::map<std::string, std::ptrdiff_t> places;
    for (const std::string& host : endpoint.hosts) {
      places[host] = std::ranges::find(nics, interface_with(host), &Nic::name) - nics.begin();
    }
    std::ranges::stable_sort(endpoint.hosts, {},
                             [&](const std::string& host) { return places[host]; });
    return endpoint;
  }

  Status equip() {
    poll_if_abort_could_block();
    const std::size_t words = Board::words_for(request_.ranks);
    if (assembly_.gpu) {
      GW_ASSIGN(assembly_.pinned_board, cuda::allocate_pinned(words * sizeof(std::uint32_t)));
      assembly_.board = {reinterpret_cast<std::uint32_t*>(assembly_.pinned_board.get())};
    } else {
      assembly_.plain_board.resize(words);
      assembly_.board = {assembly_.plain_board.data()};
    }
    GW_ASSIGN(assembly_.executor, make_executor(assembly_, edges_));
    GW_ASSIGN(
        assembly_.pipes,
        Pipes::create(request_.rank, request_.ranks, assembly_.gpu ? &*assembly_.gpu : nullptr,
                      assembly_.choice.kind == ExecutorChoice::Kind::kStream));
    for (const Neighbour& neighbour : assembly_.neighbours) {
      GW_TRY(assembly_.pipes->add(neighbour.peer.rank, neighbour.link));
    }
    return start_watch();
  }

  // A wait on a flag in GPU memory ends only by a write from another of the GPU's queues.
  void poll_if_abort_could_block() {
    const bool stuck = std::ranges::any_of(edges_, [&](const Edge& edge) {
      return edge.medium() == Medium::kGpuMemory && edge.companion_size.total() == 0 &&
             edge.size.collectives > 0 &&
             (cards_[edge.from].has_one_queue || cards_[edge.to].has_one_queue);
    });
    ExecutorChoice& choice = assembly_.choice;
    if (stuck) {
      choice = {ExecutorChoice::Kind::kFused, choice.polling_blocks, choice.polling_blocks};
    }
  }

  Status start_watch() {
    assembly_.control =
        std::make_unique<ControlPlane>(assembly_.loop, request_.rank, timeouts_.silence);
    ControlPlane& control = *assembly_.control;
    assembly_.monitor =
        std::make_unique<HealthMonitor>(control, request_.rank, assembly_.board, timeouts_);
    // In a mesh nobody has any more reason to call.
    if (request_.ranks > kMaxPorts) {
      control.accept_any_rank(std::move(acceptor_), roster_.key, roster_.endpoints);
    }
    for (const Neighbour& neighbour : assembly_.neighbours) {
      GW_TRY(control.send_liveness(neighbour.peer.connection, session_.deadline()));
    }
    for (Neighbour& neighbour : assembly_.neighbours) {
      GW_TRY(keep_watch_on(neighbour, assembly_, session_.deadline()));
    }
    acceptor_.reset();
    return {};
  }

  const Card& own_card() const { return cards_[request_.rank]; }

  const InitRequest& request_;
  Session& session_;
  Assembly& assembly_;
  Roster& roster_;
  Timeouts timeouts_{};
  std::vector<Card> cards_;
  std::optional<Topology> topology_;
  std::optional<Decision> decision_;
  std::unique_ptr<AcceptQueue> acceptor_;
  std::vector<Edge> edges_;
};

}  // namespace

Result<Formation> assemble(const InitRequest& request) {
  const cuda::Postponement postponement(request.gpu && *request.gpu && any_is_busy());
  auto assembly = std::make_unique<Assembly>(request.rank, request.ranks);
  // The ranks of a split are known to be alive, so it waits for them as any other call does.
  GW_ASSIGN(const auto timeout,
            request.parent ? request.parent->timeouts.call : setting::kInitTimeout.duration());
  Session session(request.id, request.rank, request.ranks, timeout,
                  request.parent ? request.parent->timeouts.warning : kTimeBeforeReminder);
  Setup setup(request, session, *assembly);
  const auto handed_over = setup.run();
  if (handed_over) return *handed_over ? Formation(**handed_over) : Formation(std::move(assembly));

  // The root hears of a failure before the peers see their connections close.
  const Status interruption = check_interruption();
  Error error = session.abandon(interruption ? handed_over.error() : interruption.error());
  if (request.parent && error.cause == &cause::kRankMissing) {
    error = fail(cause::kCallTimedOut, "of the new communicator, {}", error.detail).value();
  }
  setup.clear_away(error);
  return fail(error);
}

}  // namespace gangway
