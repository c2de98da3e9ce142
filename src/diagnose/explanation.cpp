#include "diagnose/explanation.h"

#include "diagnose/rules/harmless.h"
#include "diagnose/rules/rules.h"

namespace gangway::diagnose {
namespace {

using Rule = rules::Verdict (*)(const Situation&);

// The more specific first, since a later one holds back once a crash or a hang is accounted for.
constexpr std::array kWhatStopsAJob{rules::driver_library_mismatch,
                                    rules::gpu_fault,
                                    rules::gpu_access_revoked,
                                    rules::fabric_manager,
                                    rules::driver_too_old,
                                    rules::sysfs_missing,
                                    rules::env_stale_graph_file,
                                    rules::socket_interface_not_found,
                                    rules::mig_unsupported,
                                    rules::host_identity_collides,
                                    rules::duplicate_gpu,
                                    rules::imex_channel_missing,
                                    rules::shm_is_full,
                                    rules::user_namespace_private,
                                    rules::pid_namespace_private,
                                    rules::peer_gpu_cannot_be_opened,
                                    rules::net_namespace_private,
                                    rules::cumem_host_numa,
                                    rules::shm_cannot_be_attached,
                                    rules::memlock_limit,
                                    rules::gpu_memory_cannot_be_registered,
                                    rules::rdma_wrong_hca,
                                    rules::roce_gid_index,
                                    rules::container_address_unreachable,
                                    rules::wrong_socket_interface,
                                    rules::service_mesh_sidecar,
                                    rules::firewall,
                                    rules::consumer_gpu_hangs,
                                    rules::acs_iommu,
                                    rules::shm_too_small,
                                    rules::net_connect_failed,
                                    rules::hang_undecided};

constexpr std::array kWhatSlowsAJob{
    rules::peer_gpu_hidden,     rules::host_identity_differs, rules::shm_not_shared,
    rules::env_disables_p2p,    rules::env_disables_shm,      rules::env_disables_ib,
    rules::consumer_gpu_no_p2p, rules::vm_p2p_refused,        rules::net_plugin_unused,
    rules::rdma_device_denied,  rules::rdma_library_missing,  rules::rdma_device_missing,
    rules::vm_flat_topology,    rules::gdr_unavailable};

// gangway's own messages name their causes.
void take_gangways_word(Situation& situation, Explanation& into) {
  for (const Occurrence& message : situation.all(MessageKind::kGangwayCause)) {
    const Cause* named = cause::find(message.values[0]);
    // A rank on the CPU lists that among its refusals.
    if (named == nullptr || named->group > Cause::kFailure || !has(message.at.text, "gangway") ||
        has(message.at.text, "gangway INFO"))
      continue;
    if (situation.found.emplace(named->id).second)
      into.findings.emplace_back(*named).cite(message.at);
    situation.is_explained = true;
  }
}

void apply(std::span<const Rule> list, bool stops, Situation& situation, Explanation& into) {
  for (const Rule rule : list) {
    rules::Verdict verdict = rule(situation);
    if (!verdict || situation.found.contains(verdict->id)) continue;
    std::erase_if(into.risks, [&](const Finding& risk) { return risk.id == verdict->id; });
    if (!verdict->is_predicted) {
      situation.found.insert(verdict->id);
      situation.is_explained |= stops;
    }
    (verdict->is_predicted ? into.risks : into.findings).push_back(std::move(*verdict));
  }
}

double peak_bandwidth(const Situation& situation) {
  double peak = 0;
  for (const Occurrence& row : situation.all(MessageKind::kBenchRow)) {
    peak = std::max(peak, std::strtod(row.values[1].c_str(), nullptr));
  }
  return peak;
}

// A fault of the set-up is the answer where no run has shown otherwise.
void promote_risks(const Situation& situation, Explanation& into) {
  constexpr double kMostOverSockets = 10;
  if (!into.findings.empty() || (!situation.facts.channels.empty() && !situation.failed)) return;
  const double peak = peak_bandwidth(situation);
  const bool crawls = peak > 0 && peak < kMostOverSockets;
  const bool works = situation.progressed || (situation.initialised && !situation.failed);
  for (Finding& risk : std::exchange(into.risks, {})) {
    const bool only_slows = !risk.with_gangway.empty() && risk.id != cause::kShmTooSmall.id;
    const bool stands = risk.confidence != Confidence::kLow && (!works || (crawls && only_slows));
    (stands ? into.findings : into.risks).push_back(std::move(risk));
  }
}

Launcher launcher_of(const Situation& situation) {
  const Facts& facts = situation.facts;
  const Container* with_gpus =
      situation.container([](const Container& one) { return !one.gpus.empty(); });
  if (with_gpus != nullptr) return with_gpus->launcher;
  if (!facts.steps.empty() || situation.seen(MessageKind::kSlurm) != nullptr)
    return Launcher::kSlurm;
  if (!facts.containers.empty()) return facts.containers.front().launcher;
  if (situation.seen(MessageKind::kPod) != nullptr ||
      situation.seen(MessageKind::kSidecar) != nullptr)
    return Launcher::kKubernetes;
  return std::ranges::any_of(situation.hosts, is_container_id) ? Launcher::kDocker
                                                               : Launcher::kShell;
}

std::vector<PairTransport> transports_of(const Facts& facts) {
  std::set<std::tuple<std::string, int, int, std::string>> pairs;
  for (const Channel& channel : facts.channels) {
    const Member* member = channel.member < 0 ? nullptr : &facts.members[channel.member];
    pairs.emplace(member == nullptr ? "" : member->communicator,
                  std::min(channel.own_rank, channel.peer_rank),
                  std::max(channel.own_rank, channel.peer_rank), channel.transport);
  }
  std::vector<PairTransport> transports;
  transports.reserve(pairs.size());
  for (const auto& [communicator, from, to, transport] : pairs)
    transports.push_back({communicator, from, to, transport});
  return transports;
}

std::string what_to_collect(const Situation& s) {
  constexpr const char* kLogs = "the whole output of every rank, run with NCCL_DEBUG=INFO";
  if (s.seen(MessageKind::kRankDied) != nullptr)
    return "the log of the rank that ran out of memory or was killed; the others' errors follow "
           "from it";
  if (s.failed)
    return text("{}. The first NCCL WARN holds the real error, and later ones follow from it",
                kLogs);
  const bool stops_early = s.has_run && !s.initialised && !s.progressed && s.facts.channels.empty();
  if (s.stalled != nullptr || stops_early) {
    return text(
        "{}; how the job is launched; and, if it hangs, `py-spy dump` of each rank and `gangway "
        "doctor` as the job's ranks",
        kLogs);
  }
  if (s.has_run || !s.facts.containers.empty() || !s.facts.steps.empty()) return "";
  return text(
      "{}; how the job is launched; and `nvidia-smi topo -m`. This input shows no run and no "
      "launch",
      kLogs);
}

}  // namespace

const char* Explanation::verdict() const {
  if (findings.empty()) return to_collect.empty() ? "healthy" : "undecided";
  return findings.front().confidence == Confidence::kLow ? "undecided" : "faults";
}

Explanation explain(const Facts& facts) {
  Situation situation(facts);
  Explanation result{
      .transports = transports_of(facts), .notes = facts.notes, .launcher = launcher_of(situation)};
  take_gangways_word(situation, result);
  apply(kWhatStopsAJob, /*stops=*/true, situation, result);
  apply(kWhatSlowsAJob, /*stops=*/false, situation, result);
  promote_risks(situation, result);
  result.harmless = rules::dismiss(situation, result.findings);
  if (result.findings.empty()) result.to_collect = what_to_collect(situation);
  if (situation.seen(MessageKind::kRccl) != nullptr) {
    result.notes.emplace_back(
        "this log is from AMD's RCCL, and not from NCCL. Causes in sockets, RDMA and containers "
        "carry over; those in NVIDIA's driver do not, and gangway does not run there");
    for (Finding& finding : result.findings) {
      finding.with_gangway = "";
      finding.gangway_edits.clear();
    }
  }
  if (const double peak = peak_bandwidth(situation); peak > 0) {
    result.notes.push_back(
        text("the benchmark's bus bandwidth peaks at {:.1f} GB/s. As a guide, TCP gives 1 to 10, "
             "host memory 5 to 25, PCIe P2P 10 to 50, RDMA a tenth of the ports' Gb/s, and NVLink "
             "about 20 for each link",
             peak));
  }
  return result;
}

}  // namespace gangway::diagnose
