#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "execute/executor.h"

namespace gangway {

// A rank's latest collectives. Tags keep wrong data out, but ranks whose calls differ may also wait
// for each other on different channels, and only their logs can show that.
class CallLog {
 public:
  void add(std::span<const Call> calls);
  // For the calls last added, if they did not run after all.
  void retract(std::span<const Call> calls);
  // Graphs replay unseen, so from the first capture on the ranks' logs cannot be compared.
  void stop_comparing() { compares_ = false; }

  std::string last_call() const;

  std::string encode() const;
  // The first difference from what another rank encoded.
  Status compare(int own_rank, int other_rank, const std::string& encoded) const;

 private:
  // About as far as a program gets ahead of its GPU.
  static constexpr std::size_t kKept = 1024;

  std::vector<Collective> kept_ = std::vector<Collective>(kKept);  // By number, cyclically.
  std::uint64_t first_ = 0;
  std::uint64_t count_ = 0;
  std::optional<Collective> last_;
  bool compares_ = true;
};

}  // namespace gangway
