#include "diagnose/program/nccl_traces.h"

#include <algorithm>
#include <array>

#include "base/launcher_notify.h"

namespace gangway::diagnose::program {
namespace {

using Role = NcclTraces::Role;

constexpr std::string_view kLibraryStem = "libnccl.so";

// Every user of NCCL needs one of these. Programs give their own functions names like ncclFoo too.
constexpr std::array<std::string_view, 6> kEntryPoints{
    "ncclGetUniqueId", "ncclCommInitRank",         "ncclCommInitRankConfig",
    "ncclCommInitAll", "ncclCommInitRankScalable", "ncclAllReduce"};

// Two of NCCL's own messages are asked for, since a program that reads logs may well have one.
constexpr std::array<std::string_view, 5> kNcclMessages{
    " NCCL INFO ", " NCCL WARN ", "Duplicate GPU detected : rank %d",
    "Bootstrap : no socket interface found", "Invalid rank requested : %d/%d"};

bool is_nccl_name(std::string_view name) {
  return name.starts_with("nccl") || name.starts_with("pnccl");
}

}  // namespace

Result<NcclTraces> find_traces(const ElfFile& elf, const Path& path) {
  NcclTraces traces;
  const auto as = [&](Role role, std::string evidence, bool certain = true) {
    traces.role = role;
    traces.evidence = std::move(evidence);
    traces.certain = certain;
    return std::move(traces);
  };

  GW_ASSIGN(const auto symbols, elf.symbols("nccl"));
  const Symbol* defined = nullptr;
  const Symbol* imported = nullptr;
  bool has_stubs = false;
  for (const Symbol& symbol : symbols) {
    // XLA and TensorFlow define every call as a jump through this table.
    if (symbol.name.starts_with("_nccl_tramp_")) has_stubs = true;
    if (!is_nccl_name(symbol.name)) continue;
    if (symbol.dynamic && symbol.defined) traces.exports.push_back(symbol.name);
    if (symbol.dynamic && !symbol.defined) traces.imports.push_back(symbol);
    const Symbol*& first = symbol.defined ? defined : imported;
    if (first == nullptr && std::ranges::count(kEntryPoints, symbol.name) > 0) first = &symbol;
  }

  const Linkage& linkage = elf.linkage();
  const std::string own_name = linkage.soname.empty() ? path.filename().string() : linkage.soname;
  // Wheels put a hash after the "libnccl".
  if (defined != nullptr && defined->dynamic && own_name.starts_with("libnccl")) {
    return as(Role::kLibrary, "is NCCL itself");
  }

  std::vector<std::string_view> wanted(kNcclMessages.begin(), kNcclMessages.end());
  wanted.insert(wanted.end(), {kLauncherVariable, kLibraryStem});
  GW_ASSIGN(auto messages, elf.strings(wanted));
  if (std::erase(messages, kLauncherVariable) > 0) return as(Role::kGangway, "is gangway itself");
  const bool names_library = std::erase(messages, kLibraryStem) > 0;
  const bool has_messages = messages.size() >= 2;

  const auto needed = std::ranges::find_if(linkage.needed, [](const std::string& name) {
    return Path(name).filename().native().starts_with(kLibraryStem);
  });
  const bool links = needed != linkage.needed.end();
  // Stubs and wrappers define the calls too, but go on to the library.
  if (defined != nullptr && (has_messages || !(has_stubs || names_library || links))) {
    // The loader may send a library's calls of its own exports to the preload, or may not.
    return as(Role::kContains,
              text("defines {} in {}", defined->name, defined->dynamic ? ".dynsym" : ".symtab"),
              !defined->dynamic || linkage.has_interpreter);
  }
  if (has_messages && imported == nullptr) {
    return as(Role::kContains, text("holds NCCL's messages \"{}\"", join(messages, "\", \"")),
              false);
  }
  if (links) return as(Role::kLinks, text("links {}", *needed));
  if (imported != nullptr) return as(Role::kLinks, text("imports {}", imported->name));
  if (has_stubs || names_library) return as(Role::kOpens, "may open libnccl while it runs");
  return traces;
}

}  // namespace gangway::diagnose::program
