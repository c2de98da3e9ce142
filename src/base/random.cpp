#include "base/random.h"

#include <sodium.h>

namespace gangway {

void fill_random(std::span<std::uint8_t> bytes) {
  // Only makes first use safe from several threads: nothing here depends on its result.
  [[maybe_unused]] static const int initialised = sodium_init();
  randombytes_buf(bytes.data(), bytes.size());
}

}  // namespace gangway
