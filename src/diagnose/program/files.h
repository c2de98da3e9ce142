#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"

// Looking around the file system, without exceptions.

namespace gangway::diagnose::program {

using Path = std::filesystem::path;

inline constexpr std::string_view kNcclSoname = "libnccl.so.2";

// With links followed; unchanged if it does not exist.
Path real_path(const Path& path);

// What a shell pattern finds under `directory`, whose own name is taken literally. Sorted.
std::vector<Path> files_matching(const Path& directory, const std::string& pattern);

// The entries of a list such as PATH, where an empty one is the working directory.
std::vector<Path> search_list(std::string_view list, std::string_view separators = ":");

// Without blank lines and comments. None if the file cannot be read.
std::vector<std::string> configuration_lines(const Path& file);

}  // namespace gangway::diagnose::program
