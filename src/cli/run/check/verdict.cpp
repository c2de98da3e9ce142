#include "cli/run/check/verdict.h"

#include <nlohmann/json.hpp>

namespace gangway::cli::check {

std::string verdict_text(const Verdict& verdict) {
  std::string lines;
  // Names come from the user's files, and must not start lines of their own.
  const auto add = [&](const std::string& raw) { lines += printable_line(raw) + "\n"; };
  for (const Finding& finding : verdict.findings) {
    const char* fault = finding.certain ? "fault" : "likely fault";
    add(text("{}: {} [{}]", finding.fault ? fault : "note", finding.cause->summary,
             finding.cause->id));
    for (const Evidence& item : finding.evidence) {
      add(text("  {}: {}", item.file.native(), item.text));
    }
    add(text("  Fix: {}", finding.cause->fix));
  }
  for (const Evidence& user : verdict.users) add(text("{} {}", user.file.native(), user.text));
  const auto faults = std::ranges::count_if(verdict.findings, &Finding::fault);
  add(text("{}: {} fault{} found in {} file{}", verdict.program.native(),
           faults == 0 ? "no" : std::to_string(faults), faults > 1 ? "s" : "",
           verdict.checked.size(), verdict.checked.size() > 1 ? "s" : ""));
  return lines;
}

std::string verdict_json(const Verdict& verdict) {
  using Object = nlohmann::ordered_json;
  const auto listed = [](const std::vector<Evidence>& evidence) {
    Object list = Object::array();
    for (const Evidence& item : evidence) {
      list.push_back({{"file", item.file.native()}, {"text", item.text}});
    }
    return list;
  };
  Object all{{"program", verdict.program.native()},
             {"findings", Object::array()},
             {"users", listed(verdict.users)},
             {"checked", Object::array()}};
  for (const Finding& finding : verdict.findings) {
    all["findings"].push_back({{"cause", finding.cause->id},
                               {"severity", finding.fault ? "fault" : "note"},
                               {"confidence", finding.certain ? "high" : "medium"},
                               {"summary", finding.cause->summary},
                               {"fix", finding.cause->fix},
                               {"evidence", listed(finding.evidence)}});
  }
  for (const Path& file : verdict.checked) all["checked"].push_back(file.native());
  return all.dump(2, ' ', true, Object::error_handler_t::replace) + "\n";
}

}  // namespace gangway::cli::check
