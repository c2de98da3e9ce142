#pragma once

#include <string>

#include "cuda/driver.h"

namespace gangway::cuda {

// A GPU or a MIG instance, by this process's number for it. Asking about it makes no context.
struct Device {
  int ordinal = 0;

  Result<int> attribute(int which) const;
  Result<Uuid> uuid() const;
  Result<std::string> name() const;
  Result<std::string> bus_id() const;

  // A driver that does not know the attribute counts as "no", which is safe either way.
  bool under_mps() const { return attribute(kAttributeMpsEnabled).value_or(0) != 0; }
  // Whether a context of ours would keep other processes out, or be kept out by theirs.
  bool is_exclusive() const;
};

Result<int> device_count();

// As nvidia-smi prints it.
std::string uuid_text(const Uuid& uuid);

}  // namespace gangway::cuda
