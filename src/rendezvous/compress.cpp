#include "rendezvous/compress.h"

#include "base/bytes.h"
#include "topology/neighbourhood.h"

// A contribution is a series of runs, each a byte that counts and ends in a 0:
//   1 to 127    so many bytes follow
//   128 + n     the next n + 1 bytes are those at the same place in the contribution before

namespace gangway {
namespace {

constexpr std::size_t kLongestRun = 127;
constexpr unsigned kRepeated = 128;
constexpr std::size_t kShortestRepeat = 3;
constexpr std::size_t kMostExpandedBytes = 256 * kMiB;

std::size_t repeat_at(std::string_view now, std::string_view before, std::size_t at,
                      std::size_t most) {
  std::size_t run = 0;
  const std::size_t end = std::min(now.size(), before.size());
  while (run < most && at + run < end && now[at + run] == before[at + run]) ++run;
  return run;
}

}  // namespace

std::string compress_contributions(std::span<const std::string> contributions) {
  std::string out;
  std::string_view before;
  for (const std::string_view now : contributions) {
    for (std::size_t at = 0, run = 0; at < now.size(); at += run) {
      run = repeat_at(now, before, at, kLongestRun);
      if (run >= kShortestRepeat) {
        out += static_cast<char>(kRepeated + run - 1);
        continue;
      }
      run = 1;
      while (run < kLongestRun && at + run < now.size() &&
             repeat_at(now, before, at + run, kShortestRepeat) < kShortestRepeat) {
        ++run;
      }
      out += static_cast<char>(run);
      out += now.substr(at, run);
    }
    out += '\0';
    before = now;
  }
  return out;
}

Result<std::vector<std::string>> decompress_contributions(std::string_view condensed) {
  std::vector<std::string> all;
  std::string now;
  std::size_t total = 0;
  while (!condensed.empty() && total <= kMostExpandedBytes && std::ssize(all) < kMaxRanks) {
    const unsigned code = static_cast<unsigned char>(condensed.front());
    const std::size_t run = code < kRepeated ? code : code - kRepeated + 1;
    if (code == 0) {
      all.push_back(std::exchange(now, {}));
    } else if (code < kRepeated && run < condensed.size()) {
      now += condensed.substr(1, run);
    } else if (code >= kRepeated && !all.empty() && now.size() + run <= all.back().size()) {
      now.append(all.back(), now.size(), run);
    } else {
      break;
    }
    total += run;
    condensed.remove_prefix(code < kRepeated ? 1 + run : 1);
  }
  if (condensed.empty() && now.empty()) return all;
  return fail(Code::kRemote, "the root's answer is damaged or too large");
}

}  // namespace gangway
