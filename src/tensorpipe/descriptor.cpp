#include "tensorpipe/descriptor.h"

#include "base/wire.h"

namespace gangway::tensorpipe {
namespace {

// cuda_ipc's {boot id, PID, GPU} in libnop's encoding. It ignores what follows.
std::string prefix() {
  using namespace std::string_literals;
  return "\xb9\x03\xbd\x07gangway\x00\xbd\x00"s + wire::encode(kProtocolVersion);
}

}  // namespace

std::string DeviceDescriptor::encode() const { return prefix() + wire::encode(*this); }

std::optional<DeviceDescriptor> DeviceDescriptor::decode(std::string_view bytes) {
  const std::string expected = prefix();
  if (!bytes.starts_with(expected)) return std::nullopt;
  auto decoded = wire::decode<DeviceDescriptor>(bytes.substr(expected.size()));
  if (!decoded) return std::nullopt;
  return std::move(*decoded);
}

}  // namespace gangway::tensorpipe
