#include "diagnose/topo/guest.h"

#include <algorithm>
#include <set>

#include "diagnose/pattern.h"

namespace gangway::diagnose {
namespace {

struct GuestMap {
  std::map<std::string, std::string> devices;
  std::map<std::string, std::string> nodes;
};

// lspci leaves the domain out.
std::string full_address(const std::string& word) {
  return normal_bus_id(std::ranges::count(word, ':') == 1 ? "0000:" + word : word);
}

Result<GuestMap> parse_guest_map(std::string_view lines) {
  GuestMap map;
  std::set<std::string> in_guest;
  int number = 0;
  for (std::size_t at = 0; at < lines.size();) {
    const std::string_view line = lines.substr(at, lines.find('\n', at) - at);
    at += line.size() + 1;
    ++number;
    const std::string bare = replace_all(std::string(line), R"(#.*|[-=]>|: |[\s,;="]+)", " ");
    const std::vector<std::string> words = split(bare, ' ');
    if (words.empty() || (map.devices.empty() && has(bare, R"((?i)^\s*host\w* guest\w*\s*$)"))) {
      continue;
    }
    if (has(bare, R"((?i)^\s*numa \d+ \d+\s*$)")) {
      map.nodes[words[1]] = words[2];
      continue;
    }
    const std::string host = full_address(words.front());
    const std::string guest = full_address(words.back());
    if (words.size() != 2 || host.empty() || guest.empty()) {
      return fail(
          Code::kInvalidArgument,
          "line {} of the map is not like '0000:3b:00.0 0000:00:06.0' or 'numa 1 0': {:.80}",
          number, line);
    }
    if (!map.devices.emplace(host, guest).second || !in_guest.insert(guest).second) {
      return fail(Code::kInvalidArgument, "line {} of the map repeats an address", number);
    }
  }
  if (map.devices.empty()) return fail(Code::kInvalidArgument, "the map names no device");
  return map;
}

// Takes the devices that it finds out of the map. NCCL learns the rest from the guest's driver.
void carry_over(const Element& from, Element& to, GuestMap& map, int& bridges) {
  for (const Element& pci : from.children) {
    if (pci.tag != "pci") continue;
    Element copy{"pci", pci.attributes};
    if (const auto mapped = map.devices.extract(pci.bus_id())) {
      copy.set("busid", mapped.mapped());
      if (pci.child("gpu") != nullptr && pci["class"].empty()) copy.set("class", kGpuClass);
    } else {
      carry_over(pci, copy, map, bridges);
      if (copy.children.empty()) continue;
      copy.set("busid", invented_bus_id(++bridges));
      copy.set("class", kBridgeClass);
    }
    to.children.push_back(std::move(copy));
  }
}

}  // namespace

Result<Element> tree_for_guest(const Hardware& host, std::string_view map_text) {
  if (host.is_inferred) {
    return fail(Code::kInvalidArgument,
                "a matrix has no addresses: on the host, run `gangway topo --format nccl-xml`");
  }
  GW_ASSIGN(GuestMap map, parse_guest_map(map_text));
  Element system = Element::system();
  int bridges = 0;
  for (const Element& cpu : host.tree.children) {
    Element taken{"cpu"};
    carry_over(cpu, taken, map, bridges);
    if (taken.children.empty()) continue;
    const auto node = map.nodes.find(cpu["numaid"]);
    // The host's mask of CPUs would be wrong in the guest.
    Element& socket = system.child_with(
        "cpu", "numaid",
        node != map.nodes.end() ? node->second : std::to_string(system.children.size()));
    for (const char* name : {"arch", "vendor", "familyid", "modelid"}) {
      if (!cpu[name].empty()) socket.set(name, cpu[name]);
    }
    socket.children.insert(socket.children.end(), taken.children.begin(), taken.children.end());
  }
  if (map.devices.empty()) return system;
  return fail(Code::kInvalidArgument, "the map names {}, which the host's topology does not have",
              map.devices.begin()->first);
}

std::optional<Finding> check_against_machine(const Hardware& file, const std::string& file_name,
                                             const Sysfs& sysfs) {
  Finding finding(cause::kTopoFileMismatch, Confidence::kHigh);
  const auto differs = [&](const std::string& how) { finding.cite({file_name, 0, how}); };
  const std::vector<int> nodes = sysfs.numa_nodes();
  for (const int node : file.numa_nodes) {
    if (node >= 0 && !nodes.empty() && std::ranges::count(nodes, node) == 0) {
      differs(text("the machine has no NUMA node {}", node));
    }
  }
  std::set<std::string> listed;
  const auto look_for = [&](const std::vector<Device>& devices, const char* kind,
                            const char* classes) {
    for (const Device& device : devices) {
      if (device.bus_id.empty()) continue;
      listed.insert(device.bus_id);
      const std::string found = sysfs.attribute(normal_bus_id(device.bus_id), "class");
      if (found.empty()) {
        differs(text("the machine has nothing at {}, where the file has {}", device.bus_id, kind));
      } else if (!has(found, classes)) {
        differs(text("{} is {} in the file, and of class {} here", device.bus_id, kind, found));
      }
    }
  };
  look_for(file.gpus, "a GPU", "^0x(03|12)");
  look_for(file.nics, "a NIC", "^0x02");
  look_for(file.others, "a device", "^0x");
  for (const std::string& bus_id : sysfs.gpus()) {
    if (!listed.contains(bus_id)) differs(text("the file leaves out the GPU at {}", bus_id));
  }
  return finding.evidence.empty() ? std::nullopt : std::optional(finding);
}

}  // namespace gangway::diagnose
