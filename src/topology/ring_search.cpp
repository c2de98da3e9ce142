#include "topology/ring_search.h"

#include <algorithm>
#include <climits>
#include <map>
#include <numeric>

namespace gangway {
namespace {

// Hops looked at, after the first ring is found. A count and not a time, so that all ranks agree.
constexpr long kSearchEffort = 2'000'000;

class PairTable {
 public:
  PairTable(int ranks, const std::function<int(int, int)>& value_of)
      : ranks_(ranks), values_(static_cast<std::size_t>(ranks) * ranks) {
    for (int to = 0; to < ranks; ++to) {
      for (int from = 0; from < to; ++from) at(from, to) = value_of(from, to);
    }
  }

  int ranks() const { return ranks_; }
  int& at(int a, int b) { return values_[index(a, b)]; }
  int at(int a, int b) const { return values_[index(a, b)]; }

  int least_on(const Ring& ring) const {
    int least = at(ring.back(), ring.front());
    for (std::size_t i = 1; i < ring.size(); ++i) least = std::min(least, at(ring[i - 1], ring[i]));
    return least;
  }

 private:
  std::size_t index(int a, int b) const {
    return static_cast<std::size_t>(std::min(a, b)) * ranks_ + std::max(a, b);
  }

  int ranks_;
  std::vector<int> values_;
};

// Depth first, the fastest hop first, dropping any path that is already no better than the best.
class CycleSearch {
 public:
  explicit CycleSearch(const PairTable& speeds) : grades_(speeds), visited_(speeds.ranks()) {
    std::map<int, int> grade_of;
    for_each_pair([&](int& speed) { grade_of[speed]; });
    for (auto& [speed, grade] : grade_of) {
      grade = static_cast<int>(tally_.size());
      tally_.push_back(0);
    }
    for_each_pair([&](int& speed) { speed = grade_of[speed]; });
    best_tally_.assign(tally_.size(), INT_MAX);
  }

  Ring run() {
    extend(0);
    return best_;
  }

 private:
  template <class Visit>
  void for_each_pair(Visit visit) {
    for (int to = 0; to < grades_.ranks(); ++to) {
      for (int from = 0; from < to; ++from) visit(grades_.at(from, to));
    }
  }

  void extend(int rank) {
    path_.push_back(static_cast<std::uint16_t>(rank));
    visited_[rank] = true;
    const std::vector<int> onward = unvisited_by_speed(rank);
    if (onward.empty()) close(rank);
    for (const int next : onward) {
      if (effort_ > kSearchEffort) break;
      int& count = tally_[grades_.at(rank, next)];
      ++count;
      if (tally_ < best_tally_) extend(next);
      --count;
    }
    visited_[rank] = false;
    path_.pop_back();
  }

  void close(int last) {
    std::vector<int> whole = tally_;
    ++whole[grades_.at(last, 0)];
    if (whole < best_tally_) std::tie(best_tally_, best_) = std::tie(whole, path_);
  }

  std::vector<int> unvisited_by_speed(int from) {
    if (!best_.empty()) effort_ += grades_.ranks();
    std::vector<int> ranks;
    for (int rank = 0; rank < grades_.ranks(); ++rank) {
      if (!visited_[rank]) ranks.push_back(rank);
    }
    std::ranges::stable_sort(ranks, std::greater(), [&](int to) { return grades_.at(from, to); });
    return ranks;
  }

  PairTable grades_;  // 0 for the slowest speed that there is, 1 for the next, and so on.
  std::vector<bool> visited_;
  Ring path_;
  std::vector<int> tally_;  // The path's hops, by grade.
  Ring best_;
  std::vector<int> best_tally_;
  long effort_ = 0;
};

struct Cycle {
  Ring ring;
  int links;
};

// Takes all that each cycle can carry before looking for the next, which leaves whole links over.
std::vector<Cycle> pack_cycles(Ring ring, PairTable spare, int most_cycles) {
  std::vector<Cycle> cycles;
  for (int links = spare.least_on(ring); links > 0; links = spare.least_on(ring)) {
    cycles.push_back({ring, links});
    if (std::ssize(cycles) == most_cycles) break;
    for (std::size_t i = 0; i < ring.size(); ++i) {
      spare.at(ring[i], ring[(i + 1) % ring.size()]) -= links;
    }
    ring = CycleSearch(spare).run();
  }
  return cycles;
}

// How often each cycle appears among the rings, so that the most loaded link is loaded least.
std::vector<int> shares_for(const std::vector<Cycle>& cycles) {
  std::vector<int> shares(cycles.size());
  std::vector<int> best;
  double best_speed = 0;
  const auto speed_with_one_more = [&](std::size_t index) {
    return static_cast<double>(cycles[index].links) / (shares[index] + 1);
  };
  for (int dealt = 1; dealt <= kMaxRings / 2; ++dealt) {
    std::size_t roomiest = 0;
    for (std::size_t index = 1; index < cycles.size(); ++index) {
      if (speed_with_one_more(index) > speed_with_one_more(roomiest)) roomiest = index;
    }
    const double speed = dealt * speed_with_one_more(roomiest);
    ++shares[roomiest];
    if (speed > best_speed * 1.01) std::tie(best_speed, best) = std::tie(speed, shares);
  }
  return best;
}

}  // namespace

bool all_hops_alike(int ranks, const Hops& hops) {
  for (int to = 2; to < ranks; ++to) {
    for (int from = 0; from < to; ++from) {
      if (hops(from, to).speed != hops(0, 1).speed) return false;
    }
  }
  return true;
}

std::vector<Ring> find_rings(int ranks, const Hops& hops, int most_cycles) {
  if (ranks < 3) return {ring_in_rank_order(ranks)};
  const PairTable speeds(ranks, [&](int a, int b) { return hops(a, b).speed; });
  const Ring first = CycleSearch(speeds).run();
  const std::vector<Cycle> cycles = pack_cycles(
      first, PairTable(ranks, [&](int a, int b) { return hops(a, b).own_links; }), most_cycles);
  if (cycles.empty()) return {first};

  std::vector<Ring> rings;
  const std::vector<int> shares = shares_for(cycles);
  for (std::size_t index = 0; index < cycles.size(); ++index) {
    for (int share = 0; share < shares[index]; ++share) {
      rings.push_back(cycles[index].ring);
      Ring& back = rings.emplace_back(cycles[index].ring);
      std::reverse(back.begin() + 1, back.end());
    }
  }
  return rings;
}

}  // namespace gangway
