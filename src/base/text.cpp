#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace gangway {

std::string format_packed(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string printable(std::string_view raw) {
  std::string safe;
  for (std::size_t i = 0; i < raw.size(); ++i) {
    const auto byte = static_cast<unsigned char>(raw[i]);
    const auto next = static_cast<unsigned char>(i + 1 < raw.size() ? raw[i + 1] : 0);
    if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {  // The C1 controls, in UTF-8.
      safe += text("\\u{:04x}", next);
      ++i;
    } else if ((byte < 0x20 && byte != '\n') || byte == 0x7f) {
      safe += text("\\x{:02x}", byte);
    } else {
      safe += raw[i];
    }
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

}  // namespace gangway
