#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

// Two jobs that use one NCCL_COMM_ID and one secret derive the same unique id. The ids that their
// launchers gave them are what lets a root tell its own ranks from the other job's.

namespace gangway {

struct JobId {
  std::string variable;
  std::string value;
  // The launcher says that the job has fewer processes than the communicator has ranks. Two such
  // jobs are meant to join, as a trainer and a server do.
  bool is_partial = false;

  static auto fields(auto& self) { return std::tie(self.variable, self.value, self.is_partial); }
};

// GANGWAY_JOB_ID, or else what the launchers have set. None without NCCL_COMM_ID, since an id that
// a program passes on may be meant for another job.
std::vector<JobId> own_job_ids(int ranks);

// Adds `ids` to `known`. If they are of jobs that must not join, adds nothing and says why.
std::optional<std::string> merge_job_ids(std::vector<JobId>& known, const std::vector<JobId>& ids);

}  // namespace gangway
