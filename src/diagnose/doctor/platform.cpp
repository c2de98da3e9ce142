#include <set>

#include "diagnose/doctor/checks.h"
#include "diagnose/pattern.h"
#include "diagnose/table.h"

// What the firmware, the kernel or a hypervisor puts between two PCIe devices.

namespace gangway::diagnose::checks {
namespace {

constexpr std::size_t kFirstExtendedCapability = 0x100;
constexpr std::uint32_t kAcsCapability = 0x000d;
constexpr std::uint32_t kAcsRedirects = 0x000c;  // Of requests, and of completions.

// Nothing if the registers cannot be read: only root is shown more than the first 64 bytes.
std::optional<bool> redirects(const std::string& config) {
  if (config.size() <= kFirstExtendedCapability) return std::nullopt;
  const auto word = [&](std::size_t at) -> std::uint32_t {
    return (config[at] & 0xff) | (config[at + 1] & 0xff) << 8;
  };
  std::set<std::size_t> seen;
  for (std::size_t at = kFirstExtendedCapability;
       at >= kFirstExtendedCapability && at + 8 <= config.size() && seen.insert(at).second;
       at = word(at + 2) >> 4) {
    if (word(at) == kAcsCapability) return (word(at + 6) & kAcsRedirects) != 0;
  }
  return false;
}

std::vector<PciPlace> peers_on_pcie(const Environment& here) {
  std::vector<PciPlace> places;
  for (const std::string& bus_id : here.gpus()) places.push_back(here.sysfs.place_of(bus_id));
  if (places.empty()) return places;
  for (const Nic& nic : here.sysfs.rdma_nics()) places.push_back(nic.place);
  return places;
}

// The root complex and its port come first.
std::span<const std::string> switch_ports(const PciPlace& place) {
  return std::span(place.bridges).subspan(std::min<std::size_t>(place.bridges.size(), 2));
}

}  // namespace

void pcie(const Environment& here, Checkup& out) {
  const std::vector<PciPlace> devices = peers_on_pcie(here);
  if (devices.size() < 2)
    return out.say("ACS", "no matter, as no two devices are to reach each other");
  const bool on_metal = !here.is_virtual_machine();
  std::set<std::string> ports;
  std::vector<std::string> translated;
  for (const PciPlace& device : devices) {
    for (const std::string& port : switch_ports(device)) ports.insert(port);
    if (here.sysfs.attribute(device.bus_id, "iommu_group/type").starts_with("DMA"))
      translated.push_back(device.bus_id);
  }
  std::size_t redirecting = 0;
  bool is_known = true;
  for (const std::string& port : ports) {
    const auto verdict = redirects(here.read(text("/sys/bus/pci/devices/{}/config", port)));
    is_known &= verdict.has_value();
    if (!verdict.value_or(false)) continue;
    ++redirecting;
    out.fault_if(on_metal, cause::kAcsIommu, port, "ACS redirects peer traffic at this port");
  }
  out.say("ACS", redirecting > 0 ? text("it redirects at {}", counted(redirecting, "switch port"))
                 : ports.empty() ? "no PCIe switch is in sight"
                 : is_known      ? "off"
                                 : "unknown; as root on the host, run: lspci -vvv | grep ACSCtl");
  out.say("IOMMU", translated.empty() ? "off, or passing through"
                                      : "it translates for " + join(translated, ", "));
  if (!translated.empty()) {
    out.risk(cause::kAcsIommu, translated.front(), "the IOMMU translates its addresses",
             "It matters for P2P and GPUDirect over PCIe, and not for NVLink.");
  }
}

void virtual_machine(const Environment& here, Checkup& out) {
  if (!here.is_virtual_machine()) return out.say("VM", "no sign of one");
  const std::string maker = here.sysfs.read("class/dmi/id/sys_vendor");
  const std::vector<PciPlace> devices = peers_on_pcie(here);
  const bool is_flat =
      devices.size() > 1 && std::ranges::all_of(devices, [](const PciPlace& device) {
        return switch_ports(device).empty();
      });
  out.say("VM", text("yes{}{}", maker.empty() ? "" : ", by " + maker,
                     is_flat ? "; it shows no PCIe switch" : ""));
  const bool is_described = !nccl_variable("NCCL_TOPO_FILE").empty() ||
                            here.exists("/var/run/nvidia-topologyd/virtualTopology.xml");
  if (is_flat && !is_described) {
    out.fault_if(here.gpus().size() > 1 && !here.sysfs.rdma_nics().empty(), cause::kVmFlatTopology,
                 "/sys/bus/pci/devices",
                 "no GPU is behind a switch, and NCCL_TOPO_FILE is not set");
  }
}

}  // namespace gangway::diagnose::checks
