#pragma once

#include <set>

#include "diagnose/program/nccl_traces.h"

namespace gangway::diagnose::program {

struct LoadedObject {
  Path path;
  Linkage linkage;
  NcclTraces traces;
  std::vector<Path> rpath;  // Its own, then that of each object that led to it.
};

struct UnreadObject {
  Path wanted_by;
  std::string why;
};

// Finds the files that glibc's loader would map under `gangway run`, by reading them.
class Loader {
 public:
  explicit Loader(Architecture architecture);

  // The program first, then what it opens. Fails only for that file, not for those it needs.
  Status load(const Path& path);

  const std::vector<LoadedObject>& objects() const { return objects_; }
  const std::vector<UnreadObject>& unread() const { return unread_; }

 private:
  Status add(const Path& path, const std::vector<Path>& inherited_rpath);
  Result<Path> locate(const std::string& name, const LoadedObject& user) const;

  Architecture architecture_;
  std::vector<Path> system_directories_;
  std::set<std::string> known_;  // Names and real paths.
  std::vector<LoadedObject> objects_;
  std::vector<UnreadObject> unread_;
};

}  // namespace gangway::diagnose::program
