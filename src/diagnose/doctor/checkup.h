#pragma once

#include "diagnose/finding.h"
#include "diagnose/pattern.h"

namespace gangway::diagnose {

// What checks saw, in a form that passes between processes.
struct Checkup {
  struct Row {
    std::string topic;
    std::string state;

    static auto fields(auto& self) { return std::tie(self.topic, self.state); }
    bool operator==(const Row&) const = default;
  };

  std::vector<Row> rows;
  std::vector<Finding> findings;  // Each with one piece of evidence.

  static auto fields(auto& self) { return std::tie(self.rows, self.findings); }

  void say(std::string topic, std::string state) {
    rows.push_back({std::move(topic), std::move(state)});
  }
  // `where` is a file, a variable or a call.
  void fault_if(bool matters, const Cause& cause, std::string where, std::string what,
                std::string detail = "") {
    Finding& finding = findings.emplace_back(cause, Confidence::kHigh);
    for (Edit& edit : finding.edits) {
      if (edit.kind == Change::kUnset && has(where, R"(^NCCL_\w+$)")) edit.name = where;
    }
    finding.evidence = {{std::move(where), 0, std::move(what)}};
    finding.detail = std::move(detail);
    finding.is_predicted = true;
    finding.is_fault = matters;
  }
  void fault(const Cause& cause, std::string where, std::string what, std::string detail = "") {
    fault_if(true, cause, std::move(where), std::move(what), std::move(detail));
  }
  void risk(const Cause& cause, std::string where, std::string what, std::string detail = "") {
    fault_if(false, cause, std::move(where), std::move(what), std::move(detail));
  }
};

}  // namespace gangway::diagnose
