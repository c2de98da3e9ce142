#pragma once

#include <optional>

#include "transfer/key.h"

namespace gangway::tensorpipe {

// What a process tells its peers about one of its GPUs, from which both decide whether to use the
// channel.
struct DeviceDescriptor {
  transfer::Origin origin = transfer::Origin::own();
  // The rest is set only where the channel is TensorPipe's own.
  std::string stock;
  std::string shared_memory;  // Tells one /dev/shm from another.
  std::string gpu;
  std::vector<std::string> gpus_in_nvml;

  static auto fields(auto& self) {
    return std::tie(self.origin, self.stock, self.shared_memory, self.gpu, self.gpus_in_nvml);
  }

  // A peer without gangway reads it as the descriptor of a process on another machine.
  std::string encode() const;
  // Empty for the descriptor of such a peer, or of another protocol version.
  static std::optional<DeviceDescriptor> decode(std::string_view bytes);
};

}  // namespace gangway::tensorpipe
