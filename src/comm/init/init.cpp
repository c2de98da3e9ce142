#include "comm/init/init.h"

#include "base/settings.h"
#include "comm/deferred_destroy.h"
#include "comm/init/connect.h"
#include "comm/init/executor_factory.h"
#include "comm/init/log.h"
#include "comm/init/nccl_fallback.h"
#include "comm/init/subgroups.h"
#include "socket/interfaces.h"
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

class CommInit {
 public:
  CommInit(const InitRequest& request, Session& session, Assembly& assembly)
      : request_(request),
        session_(session),
        assembly_(assembly),
        rank_table_(assembly.rank_table) {}

  // NCCL's id, if the communicator is handed over.
  Result<std::optional<PackedId>> run() {
    GW_TRY(session_.open());
    GW_TRY(read_settings());
    GW_ASSIGN(const auto context, request_.gpu);
    std::optional<cuda::SetupScope> scope;
    if (context) scope.emplace(context->handle);
    GW_TRY(all_gather_peer_info(context));
    GW_ASSIGN(decision_, decide_by_settings(infos_));
    GW_TRY(gather_views());
    if (!decision_) decision_ = decide_by_machines(infos_);
    GW_ASSIGN(auto id, try_handing_over());
    if (id) return id;

    if (context) {
      GW_ASSIGN(assembly_.gpu, Gpu::open(*context));
      GW_ASSIGN(assembly_.kernels, Kernels::load(*assembly_.gpu));
    }
    GW_TRY(join_neighbours());
    if (!decision_) decision_ = decide_by_routes(infos_, *topology_, links_);
    GW_ASSIGN(id, try_handing_over());
    if (id) return id;

    GW_TRY(require_all_joined(links_));
    GW_TRY(create_executor());
    // Nobody starts until everybody can.
    GW_TRY(last_round(true));
    log_init({assembly_, *topology_, links_, request_.name, decision_->reason, 0, infos_});
    return std::nullopt;
  }

  // After a failure, which may be that a rank was killed.
  void clean_up(Error& error) {
    // A peer that waits for this rank to accept its call seems missing to the root.
    if (acceptor_ && error.cause == &cause::kRankMissing) {
      if (const Status accepting = acceptor_->status(); !accepting) error = accepting.error();
    }
    if (assembly_.monitor) error.shown = assembly_.monitor->fail_for_good(error).value().shown;
    for (const PeerInfo& info : infos_) remove_socket_files(info.name);
  }

 private:
  Status read_settings() {
    rank_table_.key = session_.key();
    GW_ASSIGN(rank_table_.required_routes, setting::kRequire.chosen());
    GW_ASSIGN(rank_table_.probe_time, setting::kProbeTimeout.duration());
    GW_ASSIGN(timeouts_, Timeouts::from_settings());
    rank_table_.silence = timeouts_.silence;
    return {};
  }

  template <class T>
  Result<std::vector<T>> last_round(const T& own) {
    if (request_.parent) request_.parent->until_last_round.reset();
    auto all = session_.all_gather(own, /*last_round=*/true);
    if (request_.parent) request_.parent->until_answered.reset();
    return all;
  }

  Status all_gather_peer_info(const std::optional<cuda::Context>& context) {
    GW_ASSIGN(PeerInfo own, PeerInfo::local(context));
    own.holds_root = session_.holds_root();
    own.most_blocks = request_.most_blocks;
    own.nccl_has_fast_network |= context && request_.fallback.has_network_plugin();
    GW_ASSIGN(infos_, session_.all_gather(own));
    for (const PeerInfo& info : infos_) rank_table_.identities.push_back(info.identity);
    if (const auto holder = std::ranges::find_if(infos_, &PeerInfo::holds_root);
        holder != infos_.end()) {
      session_.name_root_holder(static_cast<int>(holder - infos_.begin()));
    }
    const int most_blocks = std::ranges::min(infos_, {}, &PeerInfo::most_blocks).most_blocks;
    GW_ASSIGN(assembly_.choice, choose_executor(rank_table_.identities, most_blocks));
    return {};
  }

  // Beyond a mesh, a rank has no use for the views of other machines.
  Status gather_views() {
    std::vector<Machine> views;
    if (Topology::needs_views(rank_table_.identities)) {
      const Identity& self = own_info().identity;
      std::vector<int> wanted;
      for (int rank = 0; rank < request_.ranks; ++rank) {
        if (request_.ranks <= kMaxPorts || rank_table_.identities[rank].boot_id == self.boot_id)
          wanted.push_back(rank);
      }
      const Machine own = survey(self.gpu->bus_id);
      GW_ASSIGN(auto gathered, session_.gather_from(wanted, own));
      views.resize(request_.ranks);
      for (std::size_t index = 0; index < wanted.size(); ++index)
        views[wanted[index]] = std::move(gathered[index]);
      GW_ASSIGN(const auto withheld,
                session_.all_gather(find_withheld_neighbour(infos_, request_.rank, own)));
      for (int rank = 0; rank < request_.ranks; ++rank)
        infos_[rank].withheld_neighbour = withheld[rank];
    }
    topology_.emplace(rank_table_.identities, views);
    return {};
  }

  Result<std::optional<PackedId>> try_handing_over() {
    if (!decision_ || decision_->choice == Decision::kKeep) return std::nullopt;
    const Result<int> version = request_.fallback.load();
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
      GW_ASSIGN(id, request_.fallback.make_id());
    }
    acceptor_.reset();
    const std::string own(id.data(), request_.rank == 0 ? id.size() : 0);
    GW_ASSIGN(const auto ids, last_round(own));
    ids.front().copy(id.data(), id.size());
    log_init({assembly_, *topology_, {}, request_.name, decision_->reason, *version, infos_});
    return id;
  }

  Status join_neighbours() {
    GW_ASSIGN(assembly_.loop, EventLoop::of_process());
    GW_ASSIGN(auto listeners, Listeners::open(own_info().name));
    GW_ASSIGN(acceptor_, AcceptQueue::listen(std::move(listeners),
                                             key_for_listener(rank_table_.key, own_info().name)));
    GW_ASSIGN(rank_table_.endpoints,
              session_.all_gather(with_nearest_hosts_first(acceptor_->endpoint())));
    std::vector<std::string> machines;
    machines.reserve(rank_table_.identities.size());
    for (const Identity& identity : rank_table_.identities) machines.push_back(identity.boot_id);
    const NodeGroups node_groups(machines);
    assembly_.node_groups = node_groups_worth_having(node_groups);
    GW_ASSIGN(links_,
              connect_ranks({session_, *acceptor_, *topology_, node_groups, infos_[0].wants_report},
                            assembly_));
    return {};
  }

  // Peers take the first that works.
  Endpoint with_nearest_hosts_first(Endpoint endpoint) const {
    const std::optional<GpuIdentity>& gpu = own_info().identity.gpu;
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

  Status create_executor() {
    poll_if_abort_could_block();
    const std::size_t words = HostStatus::words_for(request_.ranks);
    if (assembly_.gpu) {
      GW_ASSIGN(assembly_.pinned_status, cuda::allocate_pinned(words * sizeof(std::uint32_t)));
      assembly_.host_status = {reinterpret_cast<std::uint32_t*>(assembly_.pinned_status.get())};
    } else {
      assembly_.plain_status.resize(words);
      assembly_.host_status = {assembly_.plain_status.data()};
    }
    GW_ASSIGN(assembly_.executor, make_executor(assembly_, links_));
    GW_ASSIGN(assembly_.fifos,
              Fifos::create(request_.rank, assembly_.executor->selector(),
                            assembly_.gpu ? &*assembly_.gpu : nullptr,
                            assembly_.choice.kind == ExecutorChoice::Kind::kStream));
    for (const Neighbour& neighbour : assembly_.neighbours) {
      GW_TRY(assembly_.fifos->add(neighbour.peer.rank, neighbour.link));
    }
    return start_monitor();
  }

  // A wait on a flag in GPU memory ends only by a write from another of the GPU's queues.
  void poll_if_abort_could_block() {
    const bool stuck = std::ranges::any_of(links_, [&](const LinkInfo& info) {
      return !info.layout.traits().signals_on_host() && !info.layout.has_host_signals &&
             info.layout.main.collectives > 0 &&
             (infos_[info.from].has_one_queue || infos_[info.to].has_one_queue);
    });
    ExecutorChoice& choice = assembly_.choice;
    if (stuck) {
      choice = {ExecutorChoice::Kind::kFused, choice.polling_blocks, choice.polling_blocks};
    }
  }

  Status start_monitor() {
    assembly_.control =
        std::make_unique<ControlPlane>(assembly_.loop, request_.rank, timeouts_.silence);
    ControlPlane& control = *assembly_.control;
    assembly_.monitor =
        std::make_unique<HealthMonitor>(control, request_.rank, assembly_.host_status, timeouts_);
    // In a mesh nobody has any more reason to call.
    if (request_.ranks > kMaxPorts) {
      control.accept_any_rank(std::move(acceptor_), rank_table_.key, rank_table_.endpoints);
    }
    for (const Neighbour& neighbour : assembly_.neighbours) {
      GW_TRY(control.send_liveness(neighbour.peer.connection, session_.deadline()));
    }
    for (Neighbour& neighbour : assembly_.neighbours) {
      GW_TRY(monitor_link(neighbour, assembly_, session_.deadline()));
    }
    acceptor_.reset();
    return {};
  }

  const PeerInfo& own_info() const { return infos_[request_.rank]; }

  const InitRequest& request_;
  Session& session_;
  Assembly& assembly_;
  RankTable& rank_table_;
  Timeouts timeouts_{};
  std::vector<PeerInfo> infos_;
  std::optional<Topology> topology_;
  std::optional<Decision> decision_;
  std::unique_ptr<AcceptQueue> acceptor_;
  std::vector<LinkInfo> links_;
};

}  // namespace

Result<InitResult> init_comm(const InitRequest& request) {
  const cuda::DeferFrees defer_frees(request.gpu && *request.gpu && any_is_busy());
  auto assembly = std::make_unique<Assembly>(request.rank, request.ranks);
  // The ranks of a split are known to be alive, so it waits for them as any other call does.
  GW_ASSIGN(const auto timeout,
            request.parent ? request.parent->timeouts.call : setting::kInitTimeout.duration());
  Session session(request.id, request.rank, request.ranks, timeout,
                  request.parent ? request.parent->timeouts.warning : kTimeBeforeReminder);
  CommInit init(request, session, *assembly);
  const auto handed_over = init.run();
  if (handed_over)
    return *handed_over ? InitResult(**handed_over) : InitResult(std::move(assembly));

  // The root hears of a failure before the peers see their connections close.
  const Status interruption = check_interruption();
  Error error = session.abandon(interruption ? handed_over.error() : interruption.error());
  if (request.parent && error.cause == &cause::kRankMissing) {
    error = fail(cause::kCallTimedOut, "of the new communicator, {}", error.detail).value();
  }
  init.clean_up(error);
  return fail(error);
}

}  // namespace gangway
