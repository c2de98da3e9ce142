#include "base/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/descriptor.h"
#include "base/settings.h"
#include "base/text.h"

namespace gangway {
namespace {

Level most_verbose_shown() {
  const std::string wanted = lowercase(setting::kDebug.value());
  if (wanted == "info" || wanted == "trace") return Level::kInfo;
  return wanted == "warn" ? Level::kError : Level::kNotice;
}

std::string debug_file_name() {
  const std::string pattern = setting::kDebugFile.value();
  std::string name;
  for (std::string_view rest = pattern; !rest.empty(); rest.remove_prefix(1)) {
    const char code = rest.size() > 1 && rest[0] == '%' ? rest[1] : '\0';
    if (code == 'h' || code == 'p' || code == '%') rest.remove_prefix(1);
    name += code == 'h'   ? host_name()
            : code == 'p' ? std::to_string(::getpid())
                          : std::string(1, rest[0]);
  }
  return name;
}

// False if the line still has to go to standard error. The file is opened for each line, so that
// nothing is held across a fork, and appended to, so that ranks may share it.
bool write_to_debug_file(const std::string& line) {
  const std::string name = debug_file_name();
  if (name.empty() || most_verbose_shown() == Level::kNotice) return false;
  // Through the program's own descriptors: opened anew, a file would have two write positions.
  if (name == "/dev/stderr") return false;
  if (name == "/dev/stdout")
    return std::fputs(line.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
  const Descriptor file(
      ::open(name.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666));
  return file && std::cmp_equal(::write(file.get(), line.data(), line.size()), line.size());
}

}  // namespace

void log(Level level, std::string_view message) {
  if (level > most_verbose_shown()) return;
  const std::string line = printable(text("{}:{} gangway {} {}\n", host_name(), ::getpid(),
                                          level == Level::kInfo ? "INFO" : "WARN", message));
  if (!write_to_debug_file(line) || level == Level::kNotice) std::fputs(line.c_str(), stderr);
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace gangway
