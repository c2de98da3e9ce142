#include "diagnose/program/loader.h"

#include <unistd.h>

#include "base/settings.h"

namespace gangway::diagnose::program {
namespace {

void read_loader_configuration(const Path& file, int depth, std::vector<Path>& directories) {
  constexpr std::string_view kInclude = "include ";
  constexpr int kDeepest = 4;
  for (const std::string& line : configuration_lines(file)) {
    if (line.starts_with('/')) directories.emplace_back(line);
    if (!line.starts_with(kInclude) || depth == kDeepest) continue;
    for (const std::string& pattern : split(line.substr(kInclude.size()), ' ')) {
      for (const Path& included : files_matching(file.parent_path(), pattern)) {
        read_loader_configuration(included, depth + 1, directories);
      }
    }
  }
}

Path with_origin(std::string entry, const Path& object) {
  const std::string origin = real_path(object.has_parent_path() ? object.parent_path() : ".");
  for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
    for (std::size_t at = 0; (at = entry.find(token, at)) != std::string::npos;) {
      entry.replace(at, token.size(), origin);
      at += origin.size();
    }
  }
  return entry;
}

void add_directories(const std::vector<Path>& entries, const Path& object, std::vector<Path>& to) {
  for (const Path& entry : entries) to.push_back(with_origin(entry, object));
}

}  // namespace

// The preload answers to NCCL's soname, so the program's own copy is never looked for.
Loader::Loader(Architecture architecture)
    : architecture_(architecture), known_{std::string(kNcclSoname)} {
  read_loader_configuration("/etc/ld.so.conf", 0, system_directories_);
  for (const char* pattern :
       {"lib/*-linux-gnu", "usr/lib/*-linux-gnu", "lib64", "usr/lib64", "lib", "usr/lib"}) {
    for (const Path& found : files_matching("/", pattern)) system_directories_.push_back(found);
  }
}

Status Loader::load(const Path& path) {
  std::size_t next = objects_.size();
  GW_TRY(add(path, objects_.empty() ? std::vector<Path>() : objects_.front().rpath));
  for (; next < objects_.size(); ++next) {
    const LoadedObject user = objects_[next];  // A copy, since the list grows.
    for (const std::string& name : user.linkage.needed) {
      if (known_.contains(name)) continue;
      const Result<Path> found = locate(name, user);
      const Status added = found ? add(*found, user.rpath) : fail(found.error());
      if (!added) unread_.push_back({user.path, added.error().detail});
      if (found) known_.insert(name);
    }
  }
  return {};
}

Status Loader::add(const Path& path, const std::vector<Path>& inherited_rpath) {
  if (!known_.insert(real_path(path)).second) return {};
  GW_ASSIGN(const auto elf, ElfFile::open(path));
  GW_ASSIGN(auto traces, find_traces(elf, path));
  const Linkage& linkage = elf.linkage();
  if (!linkage.soname.empty()) known_.insert(linkage.soname);
  std::vector<Path> rpath;
  if (!linkage.runpath) add_directories(search_list(linkage.rpath), path, rpath);
  rpath.insert(rpath.end(), inherited_rpath.begin(), inherited_rpath.end());
  objects_.push_back({path, linkage, std::move(traces), std::move(rpath)});
  return {};
}

Result<Path> Loader::locate(const std::string& name, const LoadedObject& user) const {
  if (name.find('/') != std::string::npos) return with_origin(name, user.path);
  std::vector<Path> directories;
  if (!user.linkage.runpath) directories = user.rpath;
  add_directories(search_list(environment("LD_LIBRARY_PATH"), ":;"), objects_.front().path,
                  directories);
  add_directories(search_list(user.linkage.runpath.value_or("")), user.path, directories);
  directories.insert(directories.end(), system_directories_.begin(), system_directories_.end());
  for (const Path& directory : directories) {
    Path candidate = directory / name;
    if (::access(candidate.c_str(), R_OK) != 0) continue;
    // The loader passes over another architecture's library, but stops at a damaged one.
    if (architecture_of(candidate).value_or(architecture_) == architecture_) return candidate;
  }
  return fail(Code::kSystem, "needs {}, which was not found", name);
}

}  // namespace gangway::diagnose::program
