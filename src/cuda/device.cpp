#include "cuda/device.h"

namespace gangway::cuda {

Result<int> Device::attribute(int which) const {
  int value = 0;
  GW_TRY(GW_CUDA(cuDeviceGetAttribute, &value, which, ordinal));
  return value;
}

Result<Uuid> Device::uuid() const {
  Uuid value{};
  GW_TRY(GW_CUDA(cuDeviceGetUuid, &value, ordinal));
  return value;
}

Result<std::string> Device::name() const {
  std::array<char, 128> value{};
  GW_TRY(GW_CUDA(cuDeviceGetName, value.data(), static_cast<int>(value.size()) - 1, ordinal));
  return value.data();
}

Result<std::string> Device::bus_id() const {
  std::array<char, 32> value{};
  GW_TRY(GW_CUDA(cuDeviceGetPCIBusId, value.data(), static_cast<int>(value.size()) - 1, ordinal));
  return value.data();
}

bool Device::is_exclusive() const {
  // Under MPS the server holds the one context, for all its clients.
  return attribute(kAttributeComputeMode).value_or(kComputeModeShared) != kComputeModeShared &&
         !under_mps();
}

Result<int> device_count() {
  GW_TRY(load_driver());
  int count = 0;
  GW_TRY(GW_CUDA(cuDeviceGetCount, &count));
  return count;
}

std::string uuid_text(const Uuid& uuid) {
  std::string digits = hex(uuid);
  for (const std::size_t place : {20, 16, 12, 8}) digits.insert(place, 1, '-');
  return "GPU-" + digits;
}

}  // namespace gangway::cuda
