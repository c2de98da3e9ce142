#include "diagnose/program/files.h"

#include <glob.h>

#include "base/descriptor.h"

namespace gangway::diagnose::program {

Path real_path(const Path& path) {
  std::error_code error;
  const Path real = std::filesystem::canonical(path, error);
  return error ? path : real;
}

std::vector<Path> files_matching(const Path& directory, const std::string& pattern) {
  std::string literal;
  for (const char letter : directory.native()) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) literal += '\\';
    literal += letter;
  }
  glob_t found{};
  std::vector<Path> files;
  if (::glob((Path(literal) / pattern).c_str(), 0, nullptr, &found) == 0) {
    files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  ::globfree(&found);
  return files;
}

std::vector<Path> search_list(std::string_view list, std::string_view separators) {
  std::vector<Path> entries;
  for (std::size_t start = 0; !list.empty() && start <= list.size();) {
    const std::size_t end = std::min(list.find_first_of(separators, start), list.size());
    entries.emplace_back(end == start ? "." : list.substr(start, end - start));
    start = end + 1;
  }
  return entries;
}

std::vector<std::string> configuration_lines(const Path& file) {
  std::vector<std::string> lines;
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return lines;
  for (const std::string& line : split(read_small_file(file).value_or(""), '\n')) {
    if (!line.starts_with('#')) lines.emplace_back(trim(line.substr(0, line.find(" #"))));
  }
  return lines;
}

}  // namespace gangway::diagnose::program
