#include "base/log.h"

#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/settings.h"
#include "base/text.h"

namespace gangway {
namespace {

Level most_verbose_shown() {
  const std::string wanted = lowercase(setting::kDebug.value());
  if (wanted == "info" || wanted == "trace") return Level::kInfo;
  return wanted == "warn" ? Level::kError : Level::kNotice;
}

}  // namespace

void log(Level level, std::string_view message) {
  if (level > most_verbose_shown()) return;
  const std::string line = printable(text("{}:{} gangway {} {}\n", host_name(), ::getpid(),
                                          level == Level::kInfo ? "INFO" : "WARN", message));
  std::fputs(line.c_str(), stderr);
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace gangway
