#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstdlib>

namespace gangway {

std::string format_packed(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

CodePoint first_code_point(std::string_view utf8) {
  const auto lead = static_cast<unsigned char>(utf8.front());
  if (lead < 0x80) return {lead, 1};
  const std::size_t bytes = std::countl_one(lead);
  if (bytes < 2 || bytes > 4 || bytes > utf8.size()) return {};
  char32_t code = lead & (0x7fU >> bytes);
  for (const unsigned char next : utf8.substr(1, bytes - 1)) {
    if ((next & 0xc0) != 0x80) return {};
    code = code << 6 | (next & 0x3fU);
  }
  constexpr std::array<char32_t, 3> kLeast{0x80, 0x800, 0x10000};
  const bool valid = code >= kLeast[bytes - 2] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11;
  return valid ? CodePoint{code, bytes} : CodePoint{};
}

bool CodePoint::steers() const {
  return (code < 0x20 && code != '\n') || (code >= 0x7f && code < 0xa0) ||
         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
         code == 0xfffe || code == 0xffff;
}

std::string printable(std::string_view raw) {
  std::string safe;
  while (!raw.empty()) {
    const CodePoint letter = first_code_point(raw);
    if (!letter.steers()) {
      safe += raw.substr(0, letter.bytes);
    } else if (letter.bytes == 1) {
      safe += text("\\x{:02x}", static_cast<unsigned char>(raw.front()));
    } else {
      safe += text("\\u{:04x}", static_cast<std::uint32_t>(letter.code));
    }
    raw.remove_prefix(letter.bytes);
  }
  return safe;
}

std::string printable_line(std::string_view raw) {
  std::string line = printable(raw);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

std::string json_string(std::string_view raw) {
  std::string quoted = "\"";
  for (const char letter : raw) {
    const auto code = static_cast<unsigned char>(letter);
    if (code >= 0x20 && code < 0x7f && letter != '"' && letter != '\\') {
      quoted += letter;
    } else {
      quoted += text("\\u{:04x}", code < 0x80 ? code : 0xfffd);
    }
  }
  return quoted + '"';
}

std::string_view trim(std::string_view raw) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const std::size_t first = raw.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return raw.substr(first, raw.find_last_not_of(kBlanks) - first + 1);
}

std::string lowercase(std::string_view raw) {
  std::string lowered(raw);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> pieces;
  while (!list.empty()) {
    const std::size_t end = list.find(separator);
    const std::string_view piece = trim(list.substr(0, end));
    if (!piece.empty()) pieces.emplace_back(piece);
    list.remove_prefix(end == std::string_view::npos ? list.size() : end + 1);
  }
  return pieces;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string joined;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) joined += separator;
    joined += piece;
  }
  return joined;
}

std::string hex(std::span<const std::uint8_t> bytes) {
  std::string digits;
  for (const std::uint8_t byte : bytes) digits += text("{:02x}", byte);
  return digits;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view digits) {
  digits = trim(digits);
  std::uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto parsed = std::from_chars(digits.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return value;
}

std::optional<long long> leading_integer(const std::string& value) {
  char* end = nullptr;
  errno = 0;
  const long long number = std::strtoll(value.c_str(), &end, 0);
  if (end == value.c_str() || errno != 0) return std::nullopt;
  return number;
}

}  // namespace gangway
