#include "diagnose/program/check.h"

#include "cli/diagnose/commands.h"
#include "cli/exit_status.h"
#include "cli/run/preload.h"

namespace gangway::cli {

int check_program(const std::vector<std::string>& command, bool as_json) {
  const auto verdict = find_library().and_then(
      [&](const Path& library) { return diagnose::program::examine(command, library); });
  if (!verdict) {
    complain(printable_line(verdict.error().detail));
    return kBadUsage;
  }
  const Status shown = show(as_json ? verdict_json(*verdict) : verdict_text(*verdict));
  return conclude(shown.map([&] { return int{verdict->has_fault() ? kFault : kFine}; }));
}

}  // namespace gangway::cli
