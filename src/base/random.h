#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace gangway {

// Fills from the kernel's generator: fit for keys.
void fill_random(std::span<std::uint8_t> bytes);

template <std::size_t kSize>
std::array<std::uint8_t, kSize> random_bytes() {
  std::array<std::uint8_t, kSize> bytes{};
  fill_random(bytes);
  return bytes;
}

}  // namespace gangway
