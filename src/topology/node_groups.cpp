#include "topology/node_groups.h"

#include <algorithm>
#include <map>

#include "base/bytes.h"

namespace gangway {

NodeGroups::NodeGroups(std::span<const std::string> machines) : node_group_of_(machines.size()) {
  std::map<std::string_view, std::size_t> numbers;
  std::vector<std::vector<int>> by_machine;
  for (int rank = 0; rank < ranks(); ++rank) {
    const std::size_t number = numbers.try_emplace(machines[rank], numbers.size()).first->second;
    by_machine.resize(numbers.size());
    by_machine[number].push_back(rank);
  }
  machines_ = static_cast<int>(by_machine.size());
  for (const std::vector<int>& local : by_machine) {
    const std::size_t first = node_groups_.size();
    const std::size_t groups = divide_up(local.size(), kMaxPorts);
    node_groups_.resize(first + groups);
    for (std::size_t index = 0; index < local.size(); ++index) {
      const std::size_t node_group = first + index * groups / local.size();
      node_groups_[node_group].push_back(local[index]);
      node_group_of_[local[index]] = static_cast<int>(node_group);
    }
  }
}

int NodeGroups::smallest() const {
  return static_cast<int>(
      std::ranges::min_element(node_groups_, {}, &std::vector<int>::size)->size());
}

int NodeGroups::largest() const {
  return static_cast<int>(
      std::ranges::max_element(node_groups_, {}, &std::vector<int>::size)->size());
}

int NodeGroups::place_of(int rank) const {
  return static_cast<int>(std::ranges::find(node_group_of(rank), rank) -
                          node_group_of(rank).begin());
}

std::vector<int> NodeGroups::rail_of(int rank) const {
  const int place = place_of(rank);
  if (place >= smallest()) return {};
  std::vector<int> rail;
  rail.reserve(node_groups_.size());
  for (const std::vector<int>& node_group : node_groups_) rail.push_back(node_group[place]);
  return rail;
}

Ring NodeGroups::ring() const {
  Ring ring;
  for (const std::vector<int>& node_group : node_groups_)
    ring.insert(ring.end(), node_group.begin(), node_group.end());
  return ring;
}

}  // namespace gangway
