#include "topology/topology.h"

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "support/expect.h"
#include "support/machine.h"
#include "topology/merge.h"
#include "topology/ring_search.h"
#include "topology/sysfs.h"

namespace gangway::test {
namespace {

// A /sys with PCI devices at the given paths.
class FakeSysfs {
 public:
  void add(const std::string& path, const char* numa_node) const {
    root_.write("devices/" + path + "/numa_node", numa_node);
    link("bus/pci/devices/" + std::filesystem::path(path).filename().string(), path);
  }

  void link(const std::string& name, const std::string& device) const {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    std::filesystem::create_directories(root_.path() / "devices" / device);
    std::filesystem::create_symlink(root_.path() / "devices" / device, root_.path() / name);
  }

  void write(const std::string& file, const char* content) const { root_.write(file, content); }

  Sysfs open() const { return Sysfs(root_.path()); }

  std::string path_of(const char* a, const char* b) const {
    return path_between({open().place_of(a)}, {open().place_of(b)}).name();
  }

 private:
  TemporaryDirectory root_;
};

TEST(Sysfs, BusIdsHaveOneSpelling) {
  for (const char* spelled : {"00000000:3B:00.0", "0000:3b:00.0", " 0:3B:0.0\n"}) {
    EXPECT_EQ(normal_bus_id(spelled), "0000:3b:00.0");
  }
  for (const char* other : {"", "FFFFFFFF:FF:FF.0", "3b:00.0", "0000:3b:00.0/..", "pci0000:00"}) {
    EXPECT_EQ(normal_bus_id(other), "");
  }
}

TEST(Sysfs, PciPathsAreNamedAsNvidiaSmiNamesThem) {
  const FakeSysfs sys;
  const std::string upper = "pci0000:00/0000:00:01.0/0000:01:00.0/";
  sys.add(upper + "0000:02:00.0/0000:10:00.0", "0\n");
  sys.add(upper + "0000:02:01.0/0000:11:00.0", "0\n");
  sys.add(upper + "0000:02:02.0/0000:03:00.0/0000:04:00.0/0000:12:00.0", "0\n");
  sys.add("pci0000:00/0000:00:02.0/0000:13:00.0", "0\n");
  sys.add("pci0000:40/0000:40:01.0/0000:41:00.0", "0\n");
  sys.add("pci0000:80/0000:80:01.0/0000:81:00.0", "1\n");
  for (const auto& [other, name] : {std::pair{"0000:10:00.0", "X"},
                                    {"0000:11:00.0", "PIX"},
                                    {"0000:12:00.0", "PXB"},
                                    {"0000:13:00.0", "PHB"},
                                    {"0000:41:00.0", "NODE"},
                                    {"0000:81:00.0", "SYS"},
                                    {"0000:99:00.0", "PCIe"}}) {
    EXPECT_EQ(sys.path_of("0000:10:00.0", other), name);
    EXPECT_EQ(sys.path_of(other, "0000:10:00.0"), name);
  }
}

TEST(Sysfs, OnlyAnRdmaDeviceWithAnActivePortIsUsable) {
  const FakeSysfs sys;
  for (const auto& [name, state] : {std::pair("mlx5_0", "1: DOWN\n"), {"mlx5_1", "4: ACTIVE\n"}}) {
    sys.link(text("class/infiniband/{}/device", name), "pci0000:00/0000:00:05.0");
    sys.write(text("class/infiniband/{}/ports/1/state", name), state);
  }
  sys.link("class/net/eth0/device", "pci0000:00/0000:00:06.0");
  const std::vector<Nic> usable = sys.open().rdma_nics();
  ASSERT_EQ(usable.size(), 1);
  EXPECT_EQ(usable[0].name, "mlx5_1");
}

TEST(Sysfs, AFlatTreeOrNoneAtAllIsNoError) {
  const FakeSysfs sys;
  EXPECT_EQ(sys.path_of("0000:00:05.0", "0000:00:06.0"), "PCIe");
  EXPECT_TRUE(sys.open().nics().empty());
  EXPECT_TRUE(sys.open().numa_nodes().empty());
  sys.add("pci0000:00/0000:00:05.0", "-1\n");
  sys.add("pci0000:00/0000:00:06.0", "");
  EXPECT_EQ(sys.path_of("0000:00:05.0", "0000:00:06.0"), "PHB");
}

TEST(Sysfs, ListsNicsOnPciAndNumaNodes) {
  const FakeSysfs sys;
  sys.add("pci0000:80/0000:80:01.0/0000:81:00.0", "1\n");
  sys.link("class/infiniband/mlx5_0/device", "pci0000:80/0000:80:01.0/0000:81:00.0");
  sys.link("class/net/eth0/device", "pci0000:80/0000:80:01.0/0000:81:00.0/virtio1");
  sys.link("class/net/lo", "virtual/net/lo");
  for (const char* name : {"node10", "node2", "possible"}) {
    sys.link(name, text("system/node/{}", name));
  }
  const PciPlace place{"0000:81:00.0", {"pci0000:80", "0000:80:01.0"}, 1};
  EXPECT_EQ(sys.open().nics(), (std::vector<Nic>{{place, "mlx5_0"}, {place, "eth0"}}));
  EXPECT_EQ(sys.open().numa_nodes(), (std::vector{2, 10}));
}

TEST(Merge, IsTheSameInAnyOrderAndKnowsALinkAtBothEnds) {
  std::vector<Machine> views{
      {{{{"a", {"root", "x"}, 0}, "GPU-a", {{LinkEnd::kGpu, "b", 2}, {LinkEnd::kGpu, "z", 1}}}},
       {},
       {0}},
      {{{{"b"}}}, {{{"n"}, "eth0"}}, {}},  // Without NVML or /sys.
      {{{{"c", {}, 1}, "GPU-c", {{LinkEnd::kSwitch, "", 18}}, 10}, {{"a"}, "GPU-a"}},
       {{{"n"}, "eth0"}},
       {1}},
      {{{{"d"}, "GPU-d", {{LinkEnd::kSwitch, "", 12}}, 10}}, {}, {}}};
  const Machine merged = merge(views);
  std::mt19937_64 random(1);
  for (int round = 0; round < 30; ++round) {
    std::ranges::shuffle(views, random);
    EXPECT_EQ(merge(views), merged);
  }
  EXPECT_EQ(merged.gpus.size(), 5);
  EXPECT_EQ(merged.nics.size(), 1);
  EXPECT_EQ(merged.numa_nodes, (std::vector{0, 1}));
  const auto path = [&](const char* a, const char* b) {
    return path_between(*merged.gpu_at(a), *merged.gpu_at(b));
  };
  EXPECT_EQ(path("b", "a").name(), "NV2");
  EXPECT_EQ(path("z", "a").name(), "NV1");
  EXPECT_EQ(path("a", "c").name(), "SYS");
  EXPECT_EQ(path("c", "d").name(), "NV12");
  EXPECT_GT(path("c", "d").speed(true), path("a", "b").speed(true));
}

TEST(Merge, EqualAddressesOnTwoMachinesAreTwoGpus) {
  const auto on = [](const char* boot_id, std::uint8_t gpu) {
    return Identity{boot_id, {}, 1, GpuIdentity{.uuid = {gpu}, .bus_id = "a"}};
  };
  const std::vector ranks{on("one", 1), on("one", 1), on("two", 2)};
  const Topology topology(ranks, std::vector(3, Machine{{{{"a"}}}, {}, {}}));
  EXPECT_EQ(topology.path(0, 1).name(), "X");
  EXPECT_EQ(topology.path(0, 2).name(), "NET");
}

// Slowest first, so that the greater list is the better ring.
std::vector<int> speeds_on(const Ring& ring, const Hops& hops) {
  std::vector<int> speeds;
  speeds.reserve(ring.size());
  for (std::size_t i = 0; i < ring.size(); ++i) {
    speeds.push_back(hops(ring[i], ring[(i + 1) % ring.size()]).speed);
  }
  std::ranges::sort(speeds);
  return speeds;
}

TEST(RingSearch, FindsWhatTryingEveryOrderFinds) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 60; ++round) {
    const int ranks = 3 + round % 6;
    std::vector<int> table(std::size_t{kMaxPorts} * kMaxPorts);
    for (int& speed : table) speed = 1 + static_cast<int>(random() % (2 + round % 5));
    const Hops hops = [&](int a, int b) {
      return Hop{table[std::min(a, b) * kMaxPorts + std::max(a, b)]};
    };
    Ring order = ring_in_rank_order(ranks);
    std::vector<int> best;
    do {
      best = std::max(best, speeds_on(order, hops));
    } while (std::next_permutation(order.begin() + 1, order.end()));

    const std::vector<Ring> rings = find_rings(ranks, hops);
    ASSERT_EQ(rings.size(), 1);
    EXPECT_TRUE(std::ranges::is_permutation(rings[0], order));
    EXPECT_EQ(speeds_on(rings[0], hops), best);
  }
}

TEST(RingSearch, CrossesBetweenNodeGroupsAsSeldomAsPossible) {
  // Ranks dealt in turn to 4 switches under each of 4 sockets.
  const Hops hops = [](int a, int b) {
    return Hop{a % 16 == b % 16 ? 30 : a % 4 == b % 4 ? 20 : 10};
  };
  const std::vector<int> speeds = speeds_on(find_rings(64, hops).front(), hops);
  EXPECT_EQ(std::ranges::count(speeds, 10), 4);
  EXPECT_EQ(std::ranges::count(speeds, 20), 12);
}

TEST(RingSearch, ADgx1GetsARingForEveryLink) {
  std::map<std::pair<int, int>, int> links;
  for (const int pair : {1, 2, 13, 26, 37, 45, 46, 57}) links[{pair / 10, pair % 10}] = 1;
  for (const int pair : {3, 4, 12, 15, 23, 47, 56, 67}) links[{pair / 10, pair % 10}] = 2;
  const Hops hops = [&](int a, int b) {
    const int own = links[std::minmax(a, b)];
    return Hop{own > 0 ? 25 * own : 9, own};
  };
  std::map<std::pair<int, int>, int> load;
  for (const Ring& ring : find_rings(8, hops)) {
    for (int i = 0; i < 8; ++i) ++load[{ring[i], ring[(i + 1) % 8]}];
  }
  EXPECT_EQ(load.size(), 32);
  for (const auto& [hop, rings] : load) EXPECT_EQ(rings, hops(hop.first, hop.second).own_links);
}

}  // namespace
}  // namespace gangway::test
