#pragma once

#include <algorithm>

#include "cli/run/files.h"

namespace gangway::cli::check {

struct Evidence {
  Path file;
  std::string text;
};

struct Finding {
  const Cause* cause = nullptr;
  bool fault = false;  // Otherwise a note.
  bool certain = true;
  std::vector<Evidence> evidence;
};

struct Verdict {
  Path program;
  std::vector<Finding> findings;
  std::vector<Evidence> users;  // The files that would get gangway when they ask for NCCL.
  std::vector<Path> checked;

  bool has_fault() const { return std::ranges::any_of(findings, &Finding::fault); }
};

std::string verdict_text(const Verdict& verdict);
std::string verdict_json(const Verdict& verdict);

}  // namespace gangway::cli::check
