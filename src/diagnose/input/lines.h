#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace gangway::diagnose {

// Valid UTF-8, with no control but the tab, no colours, no "> " of quoting and no runtime's
// timestamp in front.
struct Line {
  std::string_view text;
  std::uint64_t number = 0;  // Pieces of a line that was very long, or redrawn, share its number.
  bool full = false;         // It reaches the column at which this text seems to be wrapped.
};

using LineSink = std::function<Status(const Line&)>;

// Turns a file's bytes, in blocks of any size, into lines. It is UTF-8 unless it begins with the
// byte-order mark of UTF-16.
class LineSplitter {
 public:
  explicit LineSplitter(LineSink sink) : sink_(std::move(sink)) {}

  Status feed(std::string_view bytes);
  Status finish();

  // From a file's first block.
  static bool looks_binary(std::string_view bytes);

 private:
  enum class Encoding : std::uint8_t { kUnknown, kUtf8, kLittleEndian, kBigEndian };

  static Encoding encoding_of(std::string_view bytes);
  std::string decode_wide(std::string_view bytes);
  Status split(std::string_view utf8);
  Status end_line(std::string_view raw);
  Status release_held();
  Status pass_on(std::string_view clean, std::uint64_t number) const;

  LineSink sink_;
  Encoding encoding_ = Encoding::kUnknown;
  char terminator_ = '\n';
  std::string half_letter_;
  std::string partial_;
  std::string clean_;
  std::uint64_t number_ = 1;
  // The first lines wait until they have shown where the text is wrapped.
  bool holding_ = true;
  std::vector<std::pair<std::string, std::uint64_t>> held_;
  std::size_t held_bytes_ = 0;
  std::size_t width_ = 0;
};

}  // namespace gangway::diagnose
