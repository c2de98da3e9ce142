#include <gtest/gtest.h>

#include <set>

#include "comm/init/subgroups.h"
#include "topology/nearness.h"

namespace gangway::test {
namespace {

NodeGroups node_groups_from(std::string_view letters) {
  std::vector<std::string> machines;
  for (const char letter : letters) machines.emplace_back(1, letter);
  return NodeGroups(machines);
}

Cluster machines_of_eight(int machines, bool has_rdma = false) {
  return {8 * machines, machines, 8, 8, kGpuWire, has_rdma, 5};
}

TEST(NodeGroups, FollowTheMachinesWhateverTheOrderOfRanks) {
  const NodeGroups node_groups = node_groups_from("babcbac");
  EXPECT_EQ(node_groups.ring(), (Ring{0, 2, 4, 1, 5, 3, 6}));
  EXPECT_EQ(node_groups.rail_of(5), (std::vector{2, 5, 6}));
  EXPECT_TRUE(node_groups.rail_of(4).empty());
}

TEST(NodeGroups, AMachineThatOutgrowsAMeshIsSplitEvenly) {
  const NodeGroups node_groups = node_groups_from(std::string(17, 'a') + "bbbbbb");
  EXPECT_EQ(std::tuple(node_groups.machines(), node_groups.count(), node_groups.smallest(),
                       node_groups.largest()),
            std::tuple(2, 4, 5, 6));
}

TEST(NodeGroups, NoRankOfAThousandHasMoreThanAFewTeammatesAndAllAreMutual) {
  std::vector<std::string> machines;
  machines.reserve(1024);
  for (int rank = 0; rank < 1024; ++rank) machines.push_back(std::to_string(rank / 8));
  const std::optional node_groups = NodeGroups(machines);
  std::set<std::pair<int, int>> pairs;
  for (int rank = 0; rank < 1024; ++rank) {
    for (const Subgroup& subgroup : subgroups_of(rank, node_groups)) {
      for (int port = 0; port < subgroup.neighbourhood.ports(); ++port)
        pairs.emplace(rank, subgroup.rank_at(port));
    }
  }
  EXPECT_LT(pairs.size(), 11 * 1024);
  for (const auto& [from, to] : pairs) EXPECT_TRUE(pairs.contains({to, from}));
}

TEST(Cost, SmallMessagesTakeTimeThatGrowsWithTheLogarithmOfTheMachines) {
  const auto best = [](int machines) {
    const Cluster cluster = machines_of_eight(machines);
    EXPECT_EQ(fastest_form(cluster, 16), Form::kLeaders);
    return microseconds_for(Form::kLeaders, cluster, 16);
  };
  EXPECT_NEAR(best(1024) - best(256), best(256) - best(64), 1);
  EXPECT_LT(best(128), microseconds_for(Form::kFlat, machines_of_eight(128), 16) / 100);
}

TEST(Cost, LargeMessagesGoInSlicesAndTinyOnesOfFewRanksInOneHop) {
  for (const int machines : {2, 8, 9, 128}) {
    for (const bool has_rdma : {false, true}) {
      EXPECT_EQ(fastest_form(machines_of_eight(machines, has_rdma), 256 * kMiB), Form::kSlices);
    }
  }
  EXPECT_EQ(fastest_form({4, 2, 2, 2, kGpuWire, false, 5}, 16), Form::kFlat);
}

TEST(Selector, SlicesCoverTheMessageExactlyOnce) {
  for (const std::size_t count : {1'000'003, 4'194'304}) {
    std::vector<std::byte> output(count * 2);
    std::byte* next = output.data();
    for (int place = 0; place < 8; ++place) {
      const Selector selector(24, Selector::Hierarchy{{24, 3, 7, 8}, 8, place});
      for (const Stage& stage : selector.select({.type = DataType::kFloat16, .count = count})) {
        if (stage.scope != Scope::kRail) continue;
        EXPECT_EQ(output.data() + stage.output_offset.value(), next);
        next += stage.collective.bytes();
      }
    }
    EXPECT_EQ(next, output.data() + output.size());
  }
}

TEST(Nearness, EachRankPrefersANicBesideItsGpuAndRanksShareThoseOut) {
  const PciPlace gpu{"g", {"root", "upper", "down0"}, 0};
  const std::vector<Nic> nics{{{"a", {"other"}, 1}, "far"},
                              {{"b", {"root", "upper", "down1"}, 0}, "near0"},
                              {{"c", {"root", "elsewhere"}, 0}, "middle"},
                              {{"d", {"root", "upper", "down2"}, 0}, "near1"}};
  const auto order = [&](int rank) {
    std::string names;
    for (const Nic& nic : by_nearness(nics, gpu, rank)) names += nic.name + " ";
    return names;
  };
  EXPECT_EQ(order(0), "near0 near1 middle far ");
  EXPECT_EQ(order(3), "near1 near0 middle far ");
}

}  // namespace
}  // namespace gangway::test
