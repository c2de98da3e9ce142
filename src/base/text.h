#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gangway {

// Out of line, so that header-only fmt is compiled once.
std::string format_packed(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  return format_packed(pattern, fmt::make_format_args(arguments...));
}

// The one place where bytes become text. Whatever is not UTF-8 becomes U+FFFD.
std::string decode_utf8(std::string_view bytes);
// Removes the first letter of a decoded text that is not empty, and returns it.
char32_t take_letter(std::string_view& decoded);
// Controls other than the newline, and letters that turn the direction of writing.
bool steers_terminal(char32_t letter);

// Decodes, and writes such letters as escapes, so that foreign text cannot steer a terminal.
std::string printable(std::string_view raw);
// The same with blanks for newlines, so that it cannot start a line of its own either.
std::string printable_line(std::string_view raw);

std::string_view trim(std::string_view raw);
std::string lowercase(std::string_view raw);

// Pieces are trimmed, and empty ones dropped.
std::vector<std::string> split(std::string_view list, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);

std::string hex(std::span<const std::uint8_t> bytes);

// A whole decimal number and nothing else, surrounding blanks apart.
std::optional<std::uint64_t> parse_unsigned(std::string_view digits);

// As strtoll with base 0, so "0x1" and "1 # why" are both 1. Nothing without digits or in overflow.
std::optional<long long> leading_integer(const std::string& value);

}  // namespace gangway
