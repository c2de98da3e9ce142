#include "base/conf_file.h"

#include <sys/stat.h>
#include <utf8cpp/utf8.h>

#include <algorithm>
#include <sstream>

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

// Why a line may not do what its writer meant, or not the same here and in NCCL. Empty if it does.
std::string doubt_about(std::string_view line, const Setting& setting, const std::string& value) {
  const std::string_view written = trim(line.substr(line.find('=') + 1));
  const bool is_number = leading_integer(value).has_value();
  if (!line.starts_with(text("{}=", setting.name))) {
    return "is used here, but NCCL ignores a name that has blanks round it";
  }
  if (written != value) return "is read here without its quotes, but NCCL keeps them";
  if (setting.type == Setting::Type::kNumber) {
    return is_number || value.empty() ? "" : "has no effect, since its value is not a number";
  }
  const bool has_comment = value.find(" #") != value.npos || value.find("\t#") != value.npos;
  if (!has_comment || (is_number && &setting == &setting::kP2pLevel)) return "";
  return "has its comment as a part of the value, as in NCCL; give the comment a line of its own";
}

void assign(const std::string& file, std::string_view line, const std::string& name,
            ConfFiles& into) {
  const std::string value(unquoted(trim(line.substr(line.find('=') + 1))));
  const bool is_first = into.values.emplace(name, value).second;
  const auto* const known =
      std::ranges::find(setting::kAll, std::string_view(name), &Setting::name);
  if (!is_first || known == setting::kAll.end() || std::getenv(name.c_str()) != nullptr) return;
  const std::string doubt = name.starts_with("NCCL_")
                                ? doubt_about(line, **known, value)
                                : "has no effect, since gangway reads it only from the environment";
  if (!doubt.empty()) into.complaints.push_back(text("{}: {} {}", file, name, doubt));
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
  std::string lines = content->substr(utf8::starts_with_bom(*content) ? sizeof utf8::bom : 0);
  std::ranges::replace(lines, '\r', '\n');
  bool complained = false;
  std::istringstream stream(lines);
  for (std::string line; std::getline(stream, line);) {
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    const std::size_t equals = line.find('=');
    const std::string name(trim(line.substr(0, equals)));
    if (equals != std::string::npos && name.find_first_of(" \t") == std::string::npos) {
      assign(file, line, name, into);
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
