#include "diagnose/program/check.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "diagnose/program/loader.h"
#include "diagnose/program/python.h"
#include "diagnose/program/transfer_users.h"

namespace gangway::diagnose::program {
namespace {

using Role = NcclTraces::Role;

void add_fault(Verdict& verdict, const Cause& cause, Origin evidence, bool certain = true) {
  const Confidence confidence = certain ? Confidence::kHigh : Confidence::kMedium;
  verdict.findings.emplace_back(cause, confidence).evidence = {std::move(evidence)};
}

// A user who has the privilege already gains nothing, and keeps the preload.
void judge_privileges(const Path& program, Verdict& verdict) {
  struct stat status {};
  if (::stat(program.c_str(), &status) != 0) return;
  if ((status.st_mode & S_ISUID) != 0) {
    add_fault(verdict, cause::kProgramPrivileged,
              {program, 0, text("is setuid to uid {}", status.st_uid)},
              status.st_uid != ::getuid());
  } else if ((status.st_mode & S_ISGID) != 0 && (status.st_mode & S_IXGRP) != 0) {
    add_fault(verdict, cause::kProgramPrivileged,
              {program, 0, text("is setgid to gid {}", status.st_gid)},
              status.st_gid != ::getgid());
  } else if (::getxattr(program.c_str(), "security.capability", nullptr, 0) > 0) {
    add_fault(verdict, cause::kProgramPrivileged, {program, 0, "has file capabilities"},
              ::getuid() != 0);
  }
}

void judge_imports(const std::vector<LoadedObject>& objects, const NcclTraces& ours,
                   Verdict& verdict) {
  std::set<std::string> provided(ours.exports.begin(), ours.exports.end());
  for (const LoadedObject& object : objects) {
    // A helper library may use the prefix. But a real NCCL cannot take gangway's communicators.
    if (object.traces.role == Role::kLibrary || object.traces.role == Role::kContains) continue;
    provided.insert(object.traces.exports.begin(), object.traces.exports.end());
  }
  for (const LoadedObject& object : objects) {
    for (const bool weak : {false, true}) {
      std::vector<std::string> missing;
      for (const Symbol& symbol : object.traces.imports) {
        if (symbol.weak == weak && !provided.contains(symbol.name)) missing.push_back(symbol.name);
      }
      if (missing.empty()) continue;
      std::ranges::sort(missing);
      const Origin evidence{object.path, 0, "imports " + join(missing, ", ")};
      if (weak) {
        verdict.add_note(cause::kWeakSymbolMissing, {evidence});
      } else {
        add_fault(verdict, cause::kSymbolMissing, evidence);
      }
    }
  }
}

// Returns whether any of them has to do with NCCL.
bool judge_roles(const std::vector<LoadedObject>& objects, Verdict& verdict) {
  bool any = false;
  for (const LoadedObject& object : objects) {
    const NcclTraces& traces = object.traces;
    verdict.checked.push_back(object.path);
    any = any || traces.role != Role::kNone || !traces.imports.empty();
    if (traces.role == Role::kContains) {
      add_fault(verdict, cause::kNcclStatic, {object.path, 0, traces.evidence}, traces.certain);
    } else if (traces.role != Role::kNone && traces.role != Role::kLibrary) {
      verdict.users.push_back({object.path, 0, traces.evidence});
    }
  }
  return any;
}

}  // namespace

Result<Verdict> examine(const std::vector<std::string>& command, const Path& library) {
  GW_ASSIGN(const Architecture own_architecture, architecture_of(library));
  GW_ASSIGN(const ElfFile own_file, ElfFile::open(library));
  GW_ASSIGN(const NcclTraces ours, find_traces(own_file, library));

  GW_ASSIGN(const Invocation invocation, resolve_command(command));
  const Path program = real_path(invocation.program);
  Verdict verdict;
  verdict.program = invocation.program;
  GW_ASSIGN(const Architecture architecture, architecture_of(program));
  if (architecture != own_architecture) {
    verdict.checked.push_back(program);
    add_fault(
        verdict, cause::kOtherArchitecture,
        {program, 0,
         text("is for {}, and the library for {}", architecture.name(), own_architecture.name())});
    return verdict;
  }

  Loader loader(architecture);
  GW_TRY(loader.load(program));
  // The loader itself has no interpreter either, but it has a soname.
  if (const Linkage& linkage = loader.objects().front().linkage;
      !linkage.has_interpreter && linkage.soname.empty() && linkage.needed.empty()) {
    add_fault(verdict, cause::kProgramStatic, {program, 0, "names no dynamic loader"});
  }
  judge_privileges(program, verdict);

  std::vector<Origin> unread;
  const PythonPackages python = find_python_packages(invocation);
  for (const Path& file : python.libraries) {
    if (const Status read = loader.load(file); !read)
      unread.push_back({file, 0, read.error().detail});
  }
  for (const UnreadObject& item : loader.unread()) unread.push_back({item.wanted_by, 0, item.why});

  const bool uses_nccl = judge_roles(loader.objects(), verdict);
  const bool has_transfers = judge_transfer_users(loader.objects(), verdict);
  judge_imports(loader.objects(), ours, verdict);
  verdict.add_note(cause::kLibraryNotRead, unread);
  if (!python.vllm.empty()) {
    verdict.users.push_back({python.vllm, 0, "opens VLLM_NCCL_SO_PATH, which `gangway run` sets"});
  } else if (!uses_nccl && !has_transfers) {
    std::vector<Origin> places{{program, 0, "neither it nor its libraries refer to NCCL"}};
    for (const Path& site : python.searched) {
      places.push_back({site, 0, "has no PyTorch, CuPy, JAX or vLLM that uses NCCL"});
    }
    verdict.add_note(cause::kNoSignOfNccl, places);
  }
  return verdict;
}

}  // namespace gangway::diagnose::program
