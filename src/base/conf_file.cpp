#include "base/conf_file.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/descriptor.h"
#include "base/fork.h"
#include "base/settings.h"

namespace gangway {
namespace {

std::string_view unquoted(std::string_view value) {
  const bool quoted = value.size() >= 2 && value.front() == value.back() &&
                      (value.front() == '"' || value.front() == '\'');
  return quoted ? value.substr(1, value.size() - 2) : value;
}

void read_assignments(const std::string& file, bool expected, ConfFiles& into) {
  struct stat status {};
  if (::stat(file.c_str(), &status) != 0 && !expected) return;
  if (S_ISCHR(status.st_mode)) return;  // /dev/null is how people switch a file off.
  const auto content = S_ISREG(status.st_mode) ? read_small_file(file) : std::nullopt;
  if (!content || content->find('\0') != std::string::npos) {
    into.complaints.push_back(
        text("{} is ignored: it is no readable UTF-8 file below 1 MiB", file));
    return;
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string lines =
      content->substr(content->starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  std::ranges::replace(lines, '\r', '\n');
  bool complained = false;
  for (const std::string_view line : split(lines, '\n')) {
    if (line.starts_with('#')) continue;
    const std::size_t equals = line.find('=');
    const std::string_view name = trim(line.substr(0, equals));
    if (equals != std::string_view::npos && name.find_first_of(" \t") == std::string_view::npos) {
      into.values.emplace(name, unquoted(trim(line.substr(equals + 1))));
    } else if (!std::exchange(complained, true)) {
      into.complaints.push_back(
          text("{}: lines that are not NAME=VALUE are ignored, such as '{:.60}'", file, name));
    }
  }
}

struct ReadConfFiles : ConfFiles {
  ReadConfFiles() {
    if (const std::string named = environment(setting::kConfFile.name); !named.empty()) {
      read_assignments(named, /*expected=*/true, *this);
    } else if (const std::string home = environment("HOME"); !home.empty()) {
      read_assignments(home + "/.nccl.conf", /*expected=*/false, *this);
    }
    read_assignments("/etc/nccl.conf", /*expected=*/false, *this);
  }
};

}  // namespace

const ConfFiles& conf_files() { return of_this_process<ReadConfFiles>(); }

}  // namespace gangway
