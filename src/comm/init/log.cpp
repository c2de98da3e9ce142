#include "comm/init/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <set>

#include "base/conf_file.h"
#include "base/fork.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/write_signal_guard.h"

namespace gangway {
namespace {

// Once per job, however many pairs and communicators it has.
struct Logged {
  std::atomic<bool> status = false;
  std::atomic<bool> slowness = false;
};

template <class Range, class Write>
std::string json_list(const Range& range, Write write) {
  std::vector<std::string> items;
  items.reserve(std::size(range));
  for (const auto& item : range) items.push_back(write(item));
  return text("[{}]", join(items, ", "));
}

std::string json_of(const LinkInfo& info, const Outcome& outcome) {
  const std::string refused = json_list(info.refusals, [](const SentRefusal& refusal) {
    return text(R"({{"route": {}, "cause": {}, "detail": {}}})", json_string(refusal.route),
                json_string(refusal.cause), json_string(refusal.detail));
  });
  const std::string path =
      outcome.assembly.gpu ? json_string(outcome.topology.path(info.from, info.to).name()) : "null";
  return text(R"({{"from": {}, "to": {}, "route": {}, "path": {}, "refused": {}}})", info.from,
              info.to, json_string(info.route), path, refused);
}

std::string json_of(const Outcome& outcome) {
  const Assembly& assembly = outcome.assembly;
  const bool kept = outcome.nccl_version == 0;
  const auto order = [](const Ring& ring) {
    return json_list(ring, [](int rank) { return std::to_string(rank); });
  };
  return text(
      R"({{"library": "{}", "reason": {}, "name": {}, "device": "{}", "ranks": {}, )"
      R"("executor": {}, "links": {}, "rings": {}}})",
      kept ? "gangway" : "nccl", json_string(outcome.reason),
      outcome.name.empty() ? "null" : json_string(outcome.name),
      kept && !assembly.gpu ? "cpu" : "cuda", assembly.ranks(),
      kept ? json_string(assembly.choice.name()) : "null",
      json_list(outcome.links, [&](const LinkInfo& info) { return json_of(info, outcome); }),
      kept ? json_list(assembly.rings, order) : "[]");
}

// A job's first communicator starts the file afresh, and each later one adds a line.
void write_report(const Outcome& outcome, bool first) {
  const std::string file = setting::kReport.file_name();
  if (file.empty()) return;
  const std::string line = json_of(outcome) + "\n";
  const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | (first ? O_TRUNC : 0);
  const Descriptor out(::open(file.c_str(), flags, 0666));
  const WriteSignalGuard guard;
  if (out && std::cmp_equal(::write(out.get(), line.data(), line.size()), line.size())) return;
  log(Level::kNotice, describe(fail_errno("writing GANGWAY_REPORT to " + file).value()));
}

std::string status_line(const Outcome& outcome) {
  const Assembly& assembly = outcome.assembly;
  const std::string ranks = text("{} rank{}{}", assembly.ranks(), assembly.ranks() == 1 ? "" : "s",
                                 outcome.name.empty() ? "" : " of " + printable_line(outcome.name));
  if (const int version = outcome.nccl_version; version != 0) {
    return text("version {} hands {} over to NCCL {}.{}.{}: {}", GANGWAY_VERSION, ranks,
                version / 10000, version / 100 % 100, version % 100, outcome.reason);
  }
  std::map<std::string, int> pairs;
  for (const LinkInfo& info : outcome.links) ++pairs[info.route];
  std::vector<std::string> parts{text("{} on the {} executor", ranks, assembly.choice.name())};
  for (const auto& [route, count] : pairs) {
    parts.push_back(text("{} pair{} by {}", count, count == 1 ? "" : "s", route));
  }
  return text("version {} is active: {}", GANGWAY_VERSION, join(parts, ", "));
}

// Rank 0 speaks for all, since each machine or image may have a file of its own.
void log_conf_complaints(Level level, const Outcome& outcome) {
  const std::vector<std::string>& own = conf_files().complaints;
  for (const std::string& complaint : own) log(level, complaint);
  if (outcome.assembly.rank() != 0) return;
  std::set<std::string> logged(own.begin(), own.end());
  for (std::size_t rank = 1; rank < outcome.infos.size(); ++rank) {
    for (const std::string& complaint : outcome.infos[rank].conf_complaints) {
      if (logged.insert(complaint).second) log(level, text("rank {}: {}", rank, complaint));
    }
  }
}

void log_details(const Outcome& outcome) {
  const Assembly& assembly = outcome.assembly;
  log(Level::kInfo,
      text("rank {} of {} is ready, on the {} executor; not handed over, since {}", assembly.rank(),
           assembly.ranks(), assembly.choice.name(), outcome.reason));
  if (const auto ignored = ignored_variables(); !ignored.empty()) {
    log(Level::kInfo, "these variables have no effect: " + join(ignored, ", "));
  }
  for (const Neighbour& neighbour : assembly.neighbours) {
    log(Level::kInfo, neighbour.link.describe(assembly.rank(), neighbour.peer.rank));
  }
  for (std::size_t ring = 0; assembly.rank() == 0 && ring < assembly.rings.size(); ++ring) {
    log(Level::kInfo, text("ring {}: {}", ring, ring_text(assembly.rings[ring])));
  }
}

}  // namespace

void log_init(const Outcome& outcome) {
  const Assembly& assembly = outcome.assembly;
  const bool speaks = assembly.rank() == 0;
  Logged& logged = of_this_process<Logged>();
  // In a process with several ranks, rank 0 need not be the first to get here.
  const bool has_rank_0 = !speaks && !assembly.rank_table.identities.empty() &&
                          assembly.rank_table.identities[0].process ==
                              assembly.rank_table.identities[assembly.rank()].process;
  const bool first = !has_rank_0 && !logged.status.exchange(true);
  log(speaks && first ? Level::kStatus : Level::kInfo, status_line(outcome));
  if (speaks) write_report(outcome, first);
  log_conf_complaints(speaks && first ? Level::kNotice : Level::kInfo, outcome);
  if (outcome.nccl_version != 0) return;

  log_details(outcome);
  for (const LinkInfo& info :
       links_on(assembly.rings, {outcome.links.begin(), outcome.links.end()})) {
    if (info.complaint.empty() || has_rank_0 || logged.slowness.exchange(true) || !speaks) continue;
    log(Level::kNotice, "this job is slower than it could be: " + info.complaint);
  }
}

void log_bypass(int rank, int ranks, int nccl_version) {
  log_init({Assembly(rank, ranks), Topology({}, {}), {}, "", "GANGWAY_MODE=off", nccl_version});
}

}  // namespace gangway
