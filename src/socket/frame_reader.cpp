#include "socket/frame_reader.h"

#include "base/wire.h"

namespace gangway {

Result<std::optional<std::string>> FrameReader::take(std::string_view bytes) {
  held_ += bytes;
  if (wanted() > 0) return std::nullopt;
  std::string whole = std::exchange(held_, {});
  if (std::exchange(body_bytes_, std::nullopt)) return whole;
  GW_ASSIGN(const auto size, wire::decode<std::uint32_t>(whole));
  if (size == 0 || size > largest_body_) {
    return fail(Code::kRemote, "a message of {} bytes is out of range", size);
  }
  body_bytes_ = size;
  return std::nullopt;
}

}  // namespace gangway
