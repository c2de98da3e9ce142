#include "topology/islands.h"

#include <algorithm>
#include <map>

#include "base/bytes.h"

namespace gangway {

Islands::Islands(std::span<const std::string> machines) : island_of_(machines.size()) {
  std::map<std::string_view, std::size_t> numbers;
  std::vector<std::vector<int>> by_machine;
  for (int rank = 0; rank < ranks(); ++rank) {
    const std::size_t number = numbers.try_emplace(machines[rank], numbers.size()).first->second;
    by_machine.resize(numbers.size());
    by_machine[number].push_back(rank);
  }
  machines_ = static_cast<int>(by_machine.size());
  for (const std::vector<int>& local : by_machine) {
    const std::size_t first = islands_.size();
    const std::size_t groups = divide_up(local.size(), kMaxPorts);
    islands_.resize(first + groups);
    for (std::size_t index = 0; index < local.size(); ++index) {
      const std::size_t island = first + index * groups / local.size();
      islands_[island].push_back(local[index]);
      island_of_[local[index]] = static_cast<int>(island);
    }
  }
}

int Islands::smallest() const {
  return static_cast<int>(std::ranges::min_element(islands_, {}, &std::vector<int>::size)->size());
}

int Islands::largest() const {
  return static_cast<int>(std::ranges::max_element(islands_, {}, &std::vector<int>::size)->size());
}

int Islands::place_of(int rank) const {
  return static_cast<int>(std::ranges::find(island_of(rank), rank) - island_of(rank).begin());
}

std::vector<int> Islands::counterparts_of(int rank) const {
  const int place = place_of(rank);
  if (place >= smallest()) return {};
  std::vector<int> counterparts;
  counterparts.reserve(islands_.size());
  for (const std::vector<int>& island : islands_) counterparts.push_back(island[place]);
  return counterparts;
}

Ring Islands::ring() const {
  Ring ring;
  for (const std::vector<int>& island : islands_)
    ring.insert(ring.end(), island.begin(), island.end());
  return ring;
}

}  // namespace gangway
