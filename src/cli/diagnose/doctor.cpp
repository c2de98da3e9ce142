#include "base/settings.h"
#include "cli/diagnose/commands.h"
#include "cli/diagnose/pair_timing.h"
#include "cli/diagnose/probe.h"
#include "cli/exit_status.h"
#include "diagnose/doctor/checks.h"

namespace gangway::cli {
namespace {

using diagnose::Checkup;
using diagnose::Record;

class Doctor {
 public:
  Doctor(const DoctorOptions& options, const std::string& root) : options_(options), here_(root) {}

  Result<int> run() {
    GW_TRY(setting::kProbeTimeout.duration());
    // The checks are to see the settings as they were inherited.
    if (!options_.job.device.empty())
      ::setenv(setting::kDevice.name, options_.job.device.c_str(), 1);
    GW_TRY(setting::kDevice.chosen());
    if (options_.job.ranks || is_rank_of_a_job()) {
      GW_TRY(options_.job.check());
      return run_job(options_.job, library_, std::bind_front(&Doctor::run_rank, this));
    }
    if (!options_.job.route.empty() || options_.job.isolation != Isolation::kNone) {
      return fail(Code::kInvalidArgument, "--route and --isolate need --ranks N");
    }
    Record record = examine();
    return report(record, true);
  }

 private:
  Record examine() const {
    Record record{.own = {}, .launcher = here_.launcher()};
    const auto named = std::ranges::find(diagnose::kLauncherNames, options_.fix);
    if (named != diagnose::kLauncherNames.end()) {
      record.launcher = static_cast<diagnose::Launcher>(named - diagnose::kLauncherNames.begin());
    }
    for (const diagnose::checks::Check& check : diagnose::checks::kAll) {
      const auto seen = probe<Checkup>([&] {
        Checkup checkup;
        check.run(here_, checkup);
        return checkup;
      });
      if (seen) {
        std::ranges::copy(seen->rows, std::back_inserter(record.own.rows));
        std::ranges::copy(seen->findings, std::back_inserter(record.own.findings));
      } else {
        record.own.say(check.topic, "unknown: " + seen.error().detail);
        record.own.fault(cause::kCheckFailed, check.topic, seen.error().detail);
      }
    }
    return record;
  }

  Result<int> run_rank(const Place& place, const IdSource& get_id) const {
    Record record = examine();
    options_.job.apply();
    ::setenv(setting::kDebug.name, "NONE", /*replace=*/1);
    for (const Setting* deadline : {&setting::kInitTimeout, &setting::kTimeout})
      ::setenv(deadline->name, "60", /*replace=*/0);
    // A driver that has hung in a check would hang here too.
    const bool is_safe =
        std::ranges::none_of(record.own.findings, [](const diagnose::Finding& finding) {
          return finding.id == cause::kCheckFailed.id && finding.evidence.front().file == "GPUs";
        });
    const Status done = is_safe ? time_pairs(library_, place, get_id, here_, record)
                                : fail(Code::kSystem, "the GPU's driver does not answer");
    if (!done && exit_status_of(done.error()) == kBadUsage) return fail(done.error());
    if (!done && place.rank != 0) {
      // Rank 0's report goes to the same terminal, if we started it.
      const std::string story = describe(done.error());
      return fail(Code::kSystem, "{}",
                  options_.job.ranks ? story.substr(0, story.find('\n')) : story);
    }
    if (!done) record.failure = describe(done.error());
    return report(record, place.rank == 0);
  }

  Result<int> report(Record& record, bool speaks) const {
    record.conclude();
    const std::string fix = options_.fix.empty()   ? ""
                            : options_.fix == "vm" ? hypervisor_checklist(record)
                                                   : fix_text(record);
    // A launcher may end all ranks once one has failed, so only the one that has spoken does.
    if (!speaks) return kFine;
    GW_TRY(show(options_.json ? record_json(record, fix)
                : fix.empty() ? record_text(record)
                              : fix));
    return record.is_healthy() ? kFine : kFault;
  }

  const DoctorOptions& options_;
  diagnose::Environment here_;
  Library library_;
};

}  // namespace

int doctor_command(const DoctorOptions& options) {
  return conclude(checked_root(options.root).and_then([&](const std::string& root) {
    return Doctor(options, root).run();
  }));
}

}  // namespace gangway::cli
