#pragma once

#include <map>

#include "diagnose/finding.h"
#include "topology/sysfs.h"

namespace gangway::diagnose {

// The files that a container sees, below a directory that stands for /.
class Environment {
 public:
  explicit Environment(const std::string& root) : sysfs(root + "/sys"), root_(root) {}

  Sysfs sysfs;

  std::string path(const std::string& inside) const { return root_ + inside; }
  bool exists(const std::string& inside) const;
  // Empty if it cannot be read.
  std::string read(const std::string& inside) const;
  std::string link_target(const std::string& inside) const;
  std::vector<std::string> list(const std::string& inside) const;
  // The errno of opening it to read and write, or 0.
  int open_error(const std::string& inside) const;

  // The line of /proc/self/mountinfo for what is mounted there, or nothing.
  std::string mount_at(const std::string& inside) const;
  // The first file with that prefix where the dynamic linker looks, with links resolved.
  std::string library(const std::string& prefix, const std::string& subdirectory = "") const;

  // By address, whether they may be opened or not.
  std::vector<std::string> gpus() const;
  bool is_virtual_machine() const;
  Launcher launcher() const;

 private:
  std::string root_;
};

// From the environment or NCCL's files.
std::map<std::string, std::string> nccl_variables();
std::string nccl_variable(const std::string& name);

}  // namespace gangway::diagnose
