#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace gangway::test {

// A job in which one rank is killed. The seed chooses the size of the job, the victim, the moment,
// which may be during init, and whether a child that the victim forked lives on.
struct KillRound {
  std::string story;
  // Each way in which the survivors or the directories were not as they should be.
  std::vector<std::string> complaints;
  bool during_init = false;
  bool never_joined = false;     // Then only the deadline of init can tell.
  double seconds_to_notice = 0;  // Of the last survivor to do so.
  double seconds_to_abort = 0;   // Likewise, until its stream was free.
};

// In a process that has one thread, no CUDA context, and a /tmp and /dev/shm of its own. The victim
// holds `ballast_bytes` of memory.
KillRound run_kill_round(std::uint64_t seed, std::size_t ballast_bytes = 0);

// Runs `body` in such a process, and gives its status.
int in_private_directories(const std::function<int()>& body);

}  // namespace gangway::test
