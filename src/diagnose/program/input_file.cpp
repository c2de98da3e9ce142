#include "diagnose/program/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"

namespace gangway::diagnose::program {

Result<InputFile> InputFile::open(const Path& path) {
  struct stat status {};
  // Before opening it, since that may block or have an effect on anything but a regular file.
  GW_TRY(check_errno(::stat(path.c_str(), &status), path.native()));
  if (!S_ISREG(status.st_mode)) {
    return fail(Code::kInvalidArgument, "{} is not a regular file", path.native());
  }
  GW_ASSIGN(auto file,
            Descriptor::adopt(::open(path.c_str(), O_RDONLY | O_CLOEXEC), path.native()));
  return InputFile(path, std::move(file), status.st_size);
}

Failure InputFile::damaged(std::string_view why) const {
  return fail(Code::kInvalidArgument, "{} is truncated or damaged: {}", path_.native(), why);
}

Status InputFile::require(Extent extent) const {
  if (extent.offset <= size_ && extent.size <= size_ - extent.offset) return {};
  return damaged(text("it refers to {} bytes at offset {}, but is {} bytes long", extent.size,
                      extent.offset, size_));
}

Result<std::string> InputFile::read(Extent extent) const {
  GW_TRY(require(extent));
  if (extent.size > 16 * kMiB) return damaged(text("it has a table of {} bytes", extent.size));
  std::string bytes(extent.size, '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t got = ::pread(file_.get(), bytes.data() + done, bytes.size() - done,
                                static_cast<off_t>(extent.offset + done));
    GW_TRY(check_errno(got, path_.native()));
    if (got == 0) return damaged("it shrank while it was read");
    done += got;
  }
  return bytes;
}

Result<std::string> InputFile::string_at(Extent table, std::uint64_t index) const {
  GW_TRY(require(table));
  if (index >= table.size) return damaged("a name lies outside its table");
  // Nearly all are short, but a run path can list hundreds of directories.
  for (const std::uint64_t most : {kKiB / 4, kMiB}) {
    GW_ASSIGN(const auto bytes, read({table.offset + index, std::min(most, table.size - index)}));
    if (const std::size_t end = bytes.find('\0'); end != std::string::npos) {
      return bytes.substr(0, end);
    }
  }
  return damaged("a name has no end");
}

Status InputFile::scan(Extent extent, std::size_t overlap, const BlockVisitor& visit) const {
  constexpr std::uint64_t kStep = 768 * kKiB;  // Holds a whole number of symbols.
  GW_TRY(require(extent));
  for (std::uint64_t start = 0; start < extent.size; start += kStep) {
    GW_ASSIGN(const auto block,
              read({extent.offset + start, std::min(kStep + overlap, extent.size - start)}));
    GW_TRY(visit(start, block));
  }
  return {};
}

}  // namespace gangway::diagnose::program
