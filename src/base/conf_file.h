#pragma once

#include <map>
#include <string>
#include <vector>

namespace gangway {

// What NCCL's own files assign: NCCL_CONF_FILE or else ~/.nccl.conf, and then /etc/nccl.conf.
struct ConfFiles {
  std::map<std::string, std::string, std::less<>> values;  // The first assignment of each holds.
  std::vector<std::string> complaints;
};

// Read once by each process, as in NCCL.
const ConfFiles& conf_files();

}  // namespace gangway
