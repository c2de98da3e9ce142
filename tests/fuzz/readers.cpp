#include "fuzz/readers.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "diagnose/program/nccl_traces.h"
#include "diagnose/read/paste.h"
#include "diagnose/report/report.h"
#include "diagnose/topo/formats.h"
#include "diagnose/topo/guest.h"
#include "diagnose/topo/matrix.h"

namespace gangway::test {
namespace {

constexpr const char* kTree =
    R"(<system version="1"><cpu numaid="0"><pci busid="0000:10:00.0" class="0x060400">)"
    R"(<pci busid="0000:1a:00.0" link_speed="16 GT/s" link_width="16"><gpu dev="0">)"
    R"(<nvlink target="0000:1b:00.0" count="2" tclass="0x030200"/></gpu></pci>)"
    R"(<pci busid="0000:1b:00.0" class="0x030200"/></pci><nic><net name="e"/></nic></cpu></system>)";
constexpr const char* kMatrix =
    "\tGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\tNUMA Affinity\nGPU0\t X \tNV2\tSYS\tPIX\t0-3\t0\n"
    "GPU1\tNV2\t X \tSYS\tPXB\t0-3\t0\nGPU2\tSYS\tSYS\t X \tSYS\t4-7\t1\nNIC0\tPIX\tPXB\tSYS\t X\n"
    "\nNIC Legend:\n  NIC0: mlx5_0\n";

void insist_printable(const std::string& output) {
  insist(printable(output) == output, "no output steers a terminal");
}

int feed_paste(std::string_view input) {
  const auto facts = diagnose::read_facts("paste", input);
  if (!facts) return 0;
  const diagnose::Explanation explanation = diagnose::explain(*facts);
  insist_printable(explanation_text(explanation));
  insist_printable(explanation_json(explanation));
  for (const diagnose::Finding& finding : explanation.findings)
    insist(!finding.evidence.empty(), "a finding has evidence");
  return static_cast<int>(explanation.findings.size());
}

std::vector<std::string> paste_seeds() {
  return {
      ("a:1:2 [0] NCCL INFO comm 0x1 rank 0 nranks 2 cudaDev 0 nvmlDev 0 busId 1a000 - Init START\n"
       "a:1:2 [0] NCCL INFO Bootstrap : Using lo:127.0.0.1<0>\n"
       "b:1:2 [0] NCCL INFO Channel 00 : 1[0] -> 0[0] [send] via NET/Socket/0\n"),
      "for i in 0 1; do docker run --gpus \"device=$i\" -e RANK=$i \\\n -v /a:/dev/shm x; done\n",
      "services:\n  a: &a {image: x, gpus: [{count: 2}], ulimits: {memlock: 1}}\n  b: {<<: *a}\n",
      "kind: Job\nspec:\n  containers:\n  - {image: x, resources: {limits: {nvidia.com/gpu: 2}}}\n",
      "#SBATCH -N 1 -n 2\n#SBATCH --gpus-per-task=1\nsrun --export=ALL,NCCL_A=1 python x\n",
      "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9,\n",
      std::string("\x1b[1mGeForce\r\n") + kMatrix + "P2P is disabled between connected GPUs\n" +
          kTree};
}

int show(Result<diagnose::Hardware> hardware, std::optional<diagnose::JobMap> job = std::nullopt) {
  if (!hardware) return 0;
  const diagnose::Scene scene{std::move(*hardware), std::move(job)};
  for (const auto format :
       {diagnose::scene_text, diagnose::scene_json, diagnose::scene_dot, diagnose::scene_svg}) {
    insist_printable(format(scene));
  }
  return 1;
}

int feed_xml(std::string_view input) {
  const auto tree = diagnose::parse_nccl_xml(input);
  if (!tree) return 0;
  const std::string written = nccl_xml(*tree);
  insist(diagnose::parse_nccl_xml(written).map(diagnose::nccl_xml) == written,
         "XML survives a round trip");
  return show(diagnose::merge_trees({*tree, *tree}).and_then(diagnose::Hardware::from));
}

int feed_matrix(std::string_view input) {
  const auto matrices = diagnose::find_matrices(input);
  return matrices && !matrices->empty() ? show(diagnose::hardware_of(*matrices)) : 0;
}

diagnose::Hardware small_machine() {
  return diagnose::parse_nccl_xml(kTree).and_then(diagnose::Hardware::from).value();
}

int feed_job(std::string_view input) {
  auto job = diagnose::parse_job(std::string(input));
  return job ? show(small_machine(), std::move(*job)) : 0;
}

int feed_guest_map(std::string_view input) {
  return show(tree_for_guest(small_machine(), input).and_then(diagnose::Hardware::from));
}

int feed_elf(std::string_view input) {
  const Descriptor file(::memfd_create("elf", 0));
  insist(std::cmp_equal(::write(file.get(), input.data(), input.size()), input.size()),
         "it is stored");
  const std::string path = text("/proc/self/fd/{}", file.get());
  const auto elf = diagnose::program::ElfFile::open(path);
  return elf && find_traces(*elf, path) ? 1 : 0;
}

// A library of glibc's that has little more than its headers and tables.
std::vector<std::string> elf_seeds() {
  link_map* library = nullptr;
  ::dlinfo(::dlopen("libdl.so.2", RTLD_LAZY), RTLD_DI_LINKMAP, static_cast<void*>(&library));
  return {read_small_file(library->l_name).value()};
}

}  // namespace

std::vector<FuzzTarget> reader_targets() {
  using Seeds = std::vector<std::string>;
  constexpr int kInputs = 600;
  return {
      {"paste", feed_paste, paste_seeds, kInputs},
      {"elf", feed_elf, elf_seeds, kInputs},
      {"xml", feed_xml, [] { return Seeds{kTree}; }, kInputs},
      {"matrix", feed_matrix, [] { return Seeds{kMatrix}; }, kInputs},
      {"job", feed_job,
       [] {
         return Seeds{
             R"({"ranks": 2, "members": [{"rank": 1, "container": "a", "bus_id": "0000:1a:00.0"}],)"
             R"( "links": [{"from": 0, "to": 1, "route": "host", "busbw": 2.5}], "rings": [[1, 0]]})"};
       },
       kInputs},
      {"guest_map", feed_guest_map,
       [] { return Seeds{"# host guest\n0000:1a:00.0 00:06.0\nnuma 0 1\n"}; }, kInputs}};
}

}  // namespace gangway::test
