#include "cli/broker/commands.h"

#include <thread>

#include "base/settings.h"
#include "broker/metrics.h"
#include "broker/socket_file.h"
#include "cli/broker/status_report.h"
#include "cli/exit_status.h"
#include "cli/process/child.h"
#include "route/relay/client.h"

namespace gangway::cli {
namespace {

Result<broker::Report> report_from(const std::string& directory) {
  return broker::ask_for_report(directory.empty() ? broker_directories() : std::vector{directory},
                                after(kHandshakeTime));
}

Result<int> print(const std::string& output) {
  GW_TRY(show(output));
  return kFine;
}

Result<int> serve_one_job(BrokerOptions options, const std::vector<std::string>& program) {
  if (options.directory.empty()) options.directory = setting::kDirectory.value();
  GW_ASSIGN(const auto broker, PrivateBroker::start(options));
  return supervise([&] {
           ::setenv(setting::kDirectory.name, broker->directory().c_str(), 1);
           return execute(program);
         })
      .map(shell_status);
}

}  // namespace

int broker_serve(const BrokerOptions& options, const std::vector<std::string>& program) {
  if (!program.empty()) return conclude(serve_one_job(options, program));
  return conclude(run_broker(options).map([] { return kFine; }));
}

int broker_status(const std::string& directory, bool as_json) {
  return conclude(report_from(directory).map(as_json ? status_json : status_text).and_then(print));
}

int broker_metrics(const std::string& directory) {
  return conclude(report_from(directory).map(broker::metrics_text).and_then(print));
}

int broker_ready(const std::string& directory, int wait_seconds) {
  const Deadline end = after(std::chrono::seconds(wait_seconds));
  while (true) {
    const auto report = report_from(directory);
    if (report && !report->draining) return kFine;
    if (passed(end)) {
      complain(report ? "the broker is draining" : describe(report.error()));
      return kFault;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace gangway::cli
