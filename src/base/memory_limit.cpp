#include "base/memory_limit.h"

#include <algorithm>

#include "base/descriptor.h"
#include "base/text.h"

namespace gangway {
namespace {

struct Hierarchy {
  std::string_view marker;  // Precedes our path in /proc/self/cgroup.
  const char* mount;
  const char* limit;
  const char* usage;
  std::string_view statistic_prefix;
};

constexpr Hierarchy kVersion1{":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes",
                              "/memory.usage_in_bytes", "total_"};
constexpr Hierarchy kVersion2{"0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", ""};

std::optional<std::uint64_t> read_number(const std::string& path) {
  return parse_unsigned(read_small_file(path).value_or(""));
}

// Usage counts the page cache, which the kernel drops before it kills.
std::uint64_t reclaimable(const std::string& group, const Hierarchy& hierarchy) {
  std::uint64_t bytes = 0;
  for (const auto& line : split(read_small_file(group + "/memory.stat").value_or(""), '\n')) {
    for (const char* name : {"active_file ", "inactive_file "}) {
      const std::string key = text("{}{}", hierarchy.statistic_prefix, name);
      if (line.starts_with(key)) bytes += parse_unsigned(line.substr(key.size())).value_or(0);
    }
  }
  return bytes;
}

std::optional<std::uint64_t> headroom_of(const std::string& group, const Hierarchy& hierarchy) {
  const auto limit = read_number(group + hierarchy.limit);
  const auto usage = read_number(group + hierarchy.usage);
  if (!limit || !usage) return std::nullopt;
  const std::uint64_t held = *usage - std::min(*usage, reclaimable(group, hierarchy));
  return *limit - std::min(*limit, held);
}

}  // namespace

std::optional<std::uint64_t> memory_headroom(const std::string& root) {
  std::optional<std::uint64_t> least;
  for (const auto& line : split(read_small_file(root + "/proc/self/cgroup").value_or(""), '\n')) {
    for (const Hierarchy& hierarchy : {kVersion1, kVersion2}) {
      const std::size_t marker = line.find(hierarchy.marker);
      if (marker == std::string::npos) continue;
      // Every ancestor's limit binds. In a container only the mount's own top may exist.
      std::string path = line.substr(marker + hierarchy.marker.size()) + "/";
      for (auto slash = path.rfind('/'); slash != std::string::npos; slash = path.rfind('/')) {
        path.resize(slash);
        const auto room = headroom_of(text("{}{}{}", root, hierarchy.mount, path), hierarchy);
        if (room && (!least || *room < *least)) least = room;
      }
    }
  }
  return least;
}

}  // namespace gangway
