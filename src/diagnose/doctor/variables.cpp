#include "base/settings.h"
#include "diagnose/doctor/checks.h"
#include "diagnose/pattern.h"
#include "diagnose/topo/guest.h"
#include "diagnose/topo/sources.h"
#include "socket/interfaces.h"

// NCCL's variables, which images, profiles and job templates hand down.

namespace gangway::diagnose::checks {
namespace {

void check_interfaces(const std::string& choice, const Environment& here, Checkup& out) {
  // /sys may show another network namespace than this process is in.
  std::vector<std::string> names;
  for (const std::string& line : split(here.read("/proc/net/dev"), '\n')) {
    if (line.find(':') != std::string::npos) names.push_back(line.substr(0, line.find(':')));
  }
  const auto chosen = std::ranges::find_if(
      names, [&](const std::string& name) { return is_chosen_interface(name, choice); });
  const std::string where = "NCCL_SOCKET_IFNAME=" + choice;
  if (chosen == names.end() && !names.empty()) {
    out.fault(cause::kSocketInterfaceNotFound, where, "the interfaces are " + join(names, ", "));
  } else if (chosen != names.end() && has(*chosen, "^(lo$|docker|br-|veth|virbr)")) {
    out.risk(cause::kWrongSocketInterface, where, "its first match is " + *chosen,
             "It matters if the job spans machines.");
  }
}

void check_topology_file(const std::string& path, const Environment& here, Checkup& out) {
  const std::string where = "NCCL_TOPO_FILE=" + path;
  const auto scene =
      read_scene(std::array{InputFile{path.starts_with('/') ? here.path(path) : "./" + path}});
  if (!scene) return out.fault(cause::kTopoFileMismatch, where, scene.error().detail);
  if (here.sysfs.list("bus/pci/devices").empty()) return;
  if (const auto mismatch = check_against_machine(scene->hardware, path, here.sysfs)) {
    for (const Origin& at : mismatch->evidence) out.fault(cause::kTopoFileMismatch, where, at.text);
  }
}

}  // namespace

void variables(const Environment& here, Checkup& out) {
  const bool has_peers = here.gpus().size() > 1;
  const bool has_rdma = !here.sysfs.rdma_nics().empty();
  const std::vector<std::string> ignored = ignored_variables();
  for (const auto& [name, value] : nccl_variables()) {
    // Images record their package's version in this one.
    if (value.empty() || name == "NCCL_VERSION") continue;
    const std::string pair = text("{}={:.200}", name, value);
    out.say("settings",
            pair + (std::ranges::count(ignored, name) > 0 ? "  (gangway ignores it)" : ""));
    const auto unset_for = [&, &variable = name](bool matters, const Cause& cause) {
      out.fault_if(matters, cause, variable, pair);
    };
    if (has(pair, "^NCCL_P2P_(DISABLE=1|LEVEL=(LOC|0))$"))
      unset_for(has_peers, cause::kEnvDisablesP2p);
    if (pair == "NCCL_SHM_DISABLE=1") unset_for(has_peers, cause::kEnvDisablesShm);
    if (has(pair, "^NCCL_(IB_DISABLE=1|NET=(?i:socket))$") && has_rdma)
      unset_for(true, cause::kEnvDisablesIb);
    if (name == "NCCL_GRAPH_FILE")
      out.risk(cause::kEnvStaleGraphFile, name, pair,
               "It matters unless the job has the very GPUs that the file was made for.");
    if (name == "NCCL_SOCKET_IFNAME") check_interfaces(value, here, out);
    if (name == "NCCL_TOPO_FILE") check_topology_file(value, here, out);
  }
  if (out.rows.empty()) out.say("settings", "no NCCL_ variable is set");
}

}  // namespace gangway::diagnose::checks
