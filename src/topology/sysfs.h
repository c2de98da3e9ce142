#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/machine.h"

// What /sys says of the machine. Whatever is missing or unreadable is left unknown.

namespace gangway {

// Turns NVML's or CUDA's spelling into that of sysfs. Empty if it is no PCI address.
std::string normal_bus_id(std::string_view spelled);

class Sysfs {
 public:
  explicit Sysfs(std::string root = "/sys") : root_(std::move(root)) {}

  PciPlace place_of(const std::string& bus_id) const;
  // Network interfaces and RDMA devices that are on PCI.
  std::vector<Nic> nics() const;
  // Those of them that are RDMA devices with an active first port.
  std::vector<Nic> rdma_nics() const;
  std::vector<int> numa_nodes() const;

 private:
  std::string root_;
};

}  // namespace gangway
