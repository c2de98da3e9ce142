#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace gangway {

// Puts frames together from a stream of bytes. A frame is a 32-bit length and a body of that
// length. It holds at most one, so that a stream can be given to another reader between frames.
class FrameReader {
 public:
  explicit FrameReader(std::size_t largest_body) : largest_body_(largest_body) {}

  // How many bytes take() can use next. Never 0.
  std::size_t wanted() const { return body_bytes_.value_or(sizeof *body_bytes_) - held_.size(); }

  // Takes at most wanted() bytes, and gives a body once one is whole. An error is final.
  Result<std::optional<std::string>> take(std::string_view bytes);

 private:
  std::size_t largest_body_;
  std::optional<std::uint32_t> body_bytes_;
  std::string held_;
};

}  // namespace gangway
