#pragma once

#include <string>
#include <vector>

#include "cli/bench/runner.h"

namespace gangway::cli {

struct ExplainOptions {
  std::vector<std::string> files;
  bool json = false;
};

struct TopoOptions {
  std::vector<std::string> files;
  std::string format = "text";
  std::string guest_map;
  std::string root;
  bool check = false;
};

struct DoctorOptions {
  JobOptions job;
  std::string fix;
  std::string root;
  bool json = false;
};

int explain_command(const ExplainOptions& options);
int topo_command(const TopoOptions& options);
int doctor_command(const DoctorOptions& options);

// `gangway run --check`.
int check_program(const std::vector<std::string>& command, bool as_json);

}  // namespace gangway::cli
