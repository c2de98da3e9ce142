#include "rendezvous/job_id.h"

#include <algorithm>
#include <array>

#include "base/settings.h"

namespace gangway {
namespace {

struct LauncherVariables {
  const char* id;
  const char* tasks;          // Null if the launcher does not say.
  bool starts_ranks = false;  // If not, each task may be a torchrun that starts several.
};

// Each id is the same on all machines of a job. Slurm's steps are not among them, since one job is
// often started as a step on each node.
constexpr std::array kLaunchers{
    LauncherVariables{"SLURM_JOB_ID", "SLURM_NTASKS"},
    LauncherVariables{"PBS_JOBID", nullptr},
    LauncherVariables{"LSB_JOBID", "LSB_DJOB_NUMPROC"},
    LauncherVariables{"FLUX_JOB_ID", "FLUX_JOB_SIZE"},
    LauncherVariables{"PMIX_NAMESPACE", "OMPI_COMM_WORLD_SIZE"},
    LauncherVariables{"OMPI_MCA_ess_base_jobid", "OMPI_COMM_WORLD_SIZE"},
    LauncherVariables{"TORCHELASTIC_RUN_ID", "WORLD_SIZE", /*starts_ranks=*/true}};

bool has_fewer_processes(const LauncherVariables& launcher, int ranks) {
  const auto tasks = parse_unsigned(launcher.tasks == nullptr ? "" : environment(launcher.tasks));
  const auto each =
      launcher.starts_ranks ? 1 : parse_unsigned(environment("LOCAL_WORLD_SIZE")).value_or(1);
  return tasks && std::cmp_less(*tasks * each, ranks);
}

// torchrun's default is "none", and Slurm's PMIx names the step.
bool names_a_job(const std::string& value) {
  return !value.empty() && value != "none" && !value.starts_with("slurm.pmix.");
}

}  // namespace

std::vector<JobId> own_job_ids(int ranks) {
  if (setting::kCommId.value().empty()) return {};
  if (std::string chosen = setting::kJobId.value(); !chosen.empty()) {
    return {{setting::kJobId.name, std::move(chosen)}};
  }
  std::vector<JobId> ids;
  for (const LauncherVariables& launcher : kLaunchers) {
    std::string value = environment(launcher.id);
    if (!names_a_job(value)) continue;
    ids.push_back({launcher.id, std::move(value), has_fewer_processes(launcher, ranks)});
  }
  return ids;
}

std::optional<std::string> merge_job_ids(std::vector<JobId>& known, const std::vector<JobId>& ids) {
  std::vector<JobId> added;
  for (const JobId& id : ids) {
    const auto same = std::ranges::find(known, id.variable, &JobId::variable);
    if (same == known.end()) {
      added.push_back(id);
    } else if (same->value != id.value && !(same->is_partial && id.is_partial)) {
      return text("{}={}, and the job that meets there has {}", id.variable, id.value, same->value);
    }
  }
  known.insert(known.end(), added.begin(), added.end());
  return std::nullopt;
}

}  // namespace gangway
