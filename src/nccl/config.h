#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "nccl/types.h"

namespace gangway::nccl {

// A copy of a program's ncclConfig_t, of whichever release, with NCCL's variables applied.
class Config {
 public:
  // Null gives the defaults.
  static Result<Config> read(const ConfigLayout* given);

  bool blocking() const { return blocking_; }
  int most_blocks() const { return most_blocks_; }
  const std::string& name() const { return name_; }

  // As it was given, for NCCL, and valid as long as this object is.
  std::vector<std::uint64_t> bytes_for_nccl() const;

 private:
  std::string bytes_;
  std::string name_;
  std::string net_name_;
  bool blocking_ = true;
  int most_blocks_ = INT_MAX;
};

}  // namespace gangway::nccl
