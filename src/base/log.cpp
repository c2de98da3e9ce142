#include "base/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>

#include "base/descriptor.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/write_signal_guard.h"

namespace gangway {
namespace {

std::atomic<bool> faults_left_to_caller = false;

Level most_verbose_shown() {
  const std::string wanted = lowercase(setting::kDebug.value());
  if (wanted == "info" || wanted == "trace") return Level::kInfo;
  if (wanted == "none") return Level::kNotice;
  return wanted == "warn" ? Level::kError : Level::kStatus;
}

// False if the line still has to go to standard error. The file is opened for each line, so that
// nothing is held across a fork, and appended to, so that ranks may share it.
bool write_to_debug_file(const std::string& line) {
  const std::string name = setting::kDebugFile.file_name();
  if (name.empty() || setting::kDebug.value().empty() || most_verbose_shown() == Level::kNotice) {
    return false;
  }
  // Through the program's own descriptors: opened anew, a file would have two write positions.
  if (name == "/dev/stderr") return false;
  if (name == "/dev/stdout") {
    return std::fputs(line.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
  }
  const Descriptor file(
      ::open(name.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666));
  return file && std::cmp_equal(::write(file.get(), line.data(), line.size()), line.size());
}

}  // namespace

void log(Level level, std::string_view message) {
  if (level > most_verbose_shown()) return;
  const std::string line =
      printable(text("{}:{} gangway {} {}\n", host_name(), ::getpid(),
                     level == Level::kInfo || level == Level::kStatus ? "INFO" : "WARN", message));
  const WriteSignalGuard guard;
  if (!write_to_debug_file(line) || level == Level::kNotice) std::fputs(line.c_str(), stderr);
}

void show_fault(std::string_view where, Error& error) {
  if (std::exchange(error.shown, true) || faults_left_to_caller) return;
  log(Level::kNotice, text("{}: {}", where, describe(error)));
}

void leave_faults_to_caller() { faults_left_to_caller = true; }

bool caller_shows_faults() { return faults_left_to_caller; }

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace gangway
