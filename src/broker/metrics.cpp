#include "broker/metrics.h"

#include <algorithm>
#include <functional>

#include "base/text.h"

namespace gangway::broker {
namespace {

std::string label_value(std::string_view raw) {
  std::string escaped;
  for (const char letter : printable(raw)) {
    if (letter == '\\' || letter == '"' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
}

std::string family(std::string_view name, const char* help) {
  return text("# HELP gangway_broker_{0} {1}\n# TYPE gangway_broker_{0} {2}\n", name, help,
              name.ends_with("_total") ? "counter" : "gauge");
}

}  // namespace

std::string metrics_text(const Report& report) {
  std::string lines =
      family("info", "The release that is running.") +
      text("gangway_broker_info{{version=\"{}\"}} 1\n", label_value(report.version));
  const auto single = [&](const char* name, const char* help, std::uint64_t value) {
    lines += family(name, help) + text("gangway_broker_{} {}\n", name, value);
  };
  const auto per_gpu = [&](const char* name, const char* help, auto member) {
    lines += family(name, help);
    for (const GpuReport& gpu : report.gpus) {
      lines += text("gangway_broker_{}{{gpu=\"{}\"}} {:d}\n", name, label_value(gpu.uuid),
                    std::invoke(member, gpu));
    }
  };
  single("ready", "1 if it takes new clients, 0 while it drains.", report.draining ? 0 : 1);
  single("clients", "Enrolled connections, of which a rank has one per peer.", report.clients);
  single("pairings", "Pairs of clients that it relays between.", report.pairings);
  single("pairings_total", "Pairings made.", report.totals.pairings);
  single("introductions_total", "Sockets given to ranks that shared none.",
         report.totals.introductions);
  single("refusals_total", "Connections turned away.", report.totals.refusals);
  single("faults_total", "Pairings ended by a bad request or a failed copy.", report.totals.faults);
  single("blocked_gpu_pairs", "Ordered pairs of GPUs that failed the check at start.",
         std::ranges::count_if(report.start_check.copies,
                               [](const CopyCheck& copy) { return !copy.failure.empty(); }));
  per_gpu("gpu_context", "1 while it has a context on the GPU.", &GpuReport::has_context);
  per_gpu("gpu_clients", "Clients with slots on the GPU.", &GpuReport::clients);
  per_gpu("gpu_slot_bytes", "Clients' memory on the GPU that it has mapped.",
          &GpuReport::slot_bytes);
  per_gpu("gpu_copies_total", "Copies from the GPU.", &GpuReport::copies);
  per_gpu("gpu_copied_bytes_total", "Bytes copied from the GPU.", &GpuReport::copied_bytes);
  return lines;
}

}  // namespace gangway::broker
