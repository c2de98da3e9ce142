#include "rendezvous/compress.h"

#include <zlib.h>

#include "base/bytes.h"
#include "base/wire.h"

namespace gangway {
namespace {

constexpr std::size_t kLargestReply = 256 * kMiB;
constexpr std::size_t kLargestRatio = 1032;  // Deflate can do no better.

const Bytef* bytes_of(const std::string& bytes) {
  return reinterpret_cast<const Bytef*>(bytes.data());
}

}  // namespace

Result<Compressed> Compressed::of(const std::vector<std::string>& contributions) {
  const std::string plain = wire::encode(contributions);
  uLongf size = ::compressBound(plain.size());
  std::string deflated(size, 0);
  if (::compress2(reinterpret_cast<Bytef*>(deflated.data()), &size, bytes_of(plain), plain.size(),
                  Z_BEST_SPEED) != Z_OK) {
    return fail_errno("compressing the root's answer", ENOMEM);
  }
  return Compressed{plain.size(), deflated.substr(0, size)};
}

Result<std::vector<std::string>> Compressed::open() const {
  uLongf size = std::min({plain_bytes, kLargestReply, kLargestRatio * deflated.size()});
  std::string plain(size, 0);
  const int result = ::uncompress(reinterpret_cast<Bytef*>(plain.data()), &size, bytes_of(deflated),
                                  deflated.size());
  if (result == Z_MEM_ERROR) return fail_errno("reading the root's answer", ENOMEM);
  if (result != Z_OK) return fail(Code::kRemote, "the root's answer is damaged or too large");
  return wire::decode<std::vector<std::string>>(plain);
}

}  // namespace gangway
