#pragma once

#include <cstdint>
#include <functional>

#include "base/descriptor.h"
#include "diagnose/program/files.h"

namespace gangway::diagnose::program {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// A file of any size and content, read in pieces that are each checked against its length.
class InputFile {
 public:
  static Result<InputFile> open(const Path& path);

  std::uint64_t size() const { return size_; }
  Failure damaged(std::string_view why) const;
  Status require(Extent extent) const;

  Result<std::string> read(Extent extent) const;
  // The zero-terminated string at `index` of a table.
  Result<std::string> string_at(Extent table, std::uint64_t index) const;

  // Shows the extent in blocks, each of which runs `overlap` bytes into the next.
  using BlockVisitor = std::function<Status(std::uint64_t start, std::string_view block)>;
  Status scan(Extent extent, std::size_t overlap, const BlockVisitor& visit) const;

 private:
  InputFile(Path path, Descriptor file, std::uint64_t size)
      : path_(std::move(path)), file_(std::move(file)), size_(size) {}

  Path path_;
  Descriptor file_;
  std::uint64_t size_;
};

}  // namespace gangway::diagnose::program
