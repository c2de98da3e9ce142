#include "transfer/key.h"

#include <sodium.h>

#include <algorithm>

#include "base/wire.h"

namespace gangway::transfer {

Origin Origin::own() {
  static const auto machine = [] {
    decltype(Origin::machine) hash{};
    if (const std::string id = boot_id(); !id.empty()) {
      const std::array<std::uint8_t, crypto_shorthash_KEYBYTES> no_secret{};
      crypto_shorthash(hash.data(), reinterpret_cast<const std::uint8_t*>(id.data()), id.size(),
                       no_secret.data());
    }
    return hash;
  }();
  return {machine, process_token()};
}

bool Origin::may_be_a_neighbour_of(const Origin& other) const {
  const auto unknown = Origin().machine;
  return process != other.process &&
         (machine == other.machine || machine == unknown || other.machine == unknown);
}

// A packed key is the protocol's version, the fields, and zeros.
void MemoryKey::pack(std::span<char, kPackedBytes> packed) const {
  MemoryKey shortened = *this;
  std::string bytes;
  while ((bytes = wire::encode(kProtocolVersion) + wire::encode(shortened)).size() > kPackedBytes) {
    shortened.endpoint.hosts.pop_back();
  }
  bytes.resize(kPackedBytes);
  std::ranges::copy(bytes, packed.begin());
}

Result<MemoryKey> MemoryKey::unpack(std::span<const char, kPackedBytes> packed) {
  wire::Reader reader({packed.data(), packed.size()});
  std::uint32_t version = 0;
  if (reader.get(version) && version != kProtocolVersion) {
    return fail(cause::kVersionMismatch, "version {} there and {} here", version, kProtocolVersion);
  }
  MemoryKey key;
  if (!reader.get(key)) return fail(cause::kAccessDenied, "the key is malformed");
  return key;
}

}  // namespace gangway::transfer
