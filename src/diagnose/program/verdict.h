#pragma once

#include <algorithm>

#include "diagnose/finding.h"
#include "diagnose/program/files.h"

namespace gangway::diagnose::program {

// All that the check of one program has found.
struct Verdict {
  Path program;
  std::vector<Finding> findings;
  std::vector<Origin> users;  // The files that would get gangway when they run.
  std::vector<Path> checked;

  // A finding that is no fault. Without evidence there is none.
  void add_note(const Cause& cause, std::vector<Origin> evidence);
  bool has_fault() const { return std::ranges::any_of(findings, &Finding::is_fault); }
};

std::string verdict_text(const Verdict& verdict);
std::string verdict_json(const Verdict& verdict);

}  // namespace gangway::diagnose::program
