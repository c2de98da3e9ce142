// The cost model's figures for machines of eight GPUs, as the table of docs/network.md.

#include <cstdio>

#include "base/bytes.h"
#include "base/text.h"
#include "plan/cost.h"

int main() {
  using namespace gangway;
  std::puts(
      "| network | GPUs | 16 B | 1 MiB | 256 MiB | 256 MiB, flat |\n|---|--:|--:|--:|--:|--:|");
  for (const bool has_rdma : {false, true}) {
    for (const int gpus : {8, 16, 64, 256, 1024}) {
      const int each = gpus == 8 ? 4 : 8;
      const Cluster cluster{gpus, gpus / each, each, each, kGpuWire, has_rdma, kGpuLaunchUs};
      std::string row = text("| {} | {} |", has_rdma ? "RDMA" : "TCP", gpus);
      for (const std::size_t bytes : {std::size_t{16}, kMiB, 256 * kMiB}) {
        const Form form = fastest_form(cluster, bytes);
        row += text(" {:.0f} {} |", microseconds_for(form, cluster, bytes),
                    std::array{"flat", "leaders", "slices"}.at(static_cast<std::size_t>(form)));
      }
      std::puts(
          text("{} {:.0f} |", row, microseconds_for(Form::kFlat, cluster, 256 * kMiB)).c_str());
    }
  }
}
