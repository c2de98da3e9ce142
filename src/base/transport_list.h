#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace gangway {

inline constexpr const char* kUcxTransportName = "gangway";

// With GANGWAY_MODE=off, these lists are left alone.
bool is_switched_off();
// False also with GANGWAY_DEVICE=cpu.
bool offers_transfers();

// A value of UCX_TLS or UCC_TLS: "all", the names that are allowed, or "^" and those that are not.
class TransportList {
 public:
  explicit TransportList(std::string_view value);

  // `alias` is another name that covers it.
  bool allows(std::string_view name, std::string_view alias = "") const;

 private:
  bool excludes_ = false;
  std::vector<std::string> names_;
};

// Without this transport of UCX's own, a worker cannot be made beside one that takes GPU memory.
bool allows_cuda_copy(const TransportList& ucx_tls);

// A UCX_TLS with our transport added, if it lists those for GPUs and only lacks ours.
std::optional<std::string> ucx_tls_with_gangway(const std::string& value);

// Undoes that, for a UCX that would warn of a name that it does not know.
std::optional<std::string> ucx_tls_without_gangway(const std::string& value);

// Whether a user's UCX_TLS leaves no way to our transport.
bool excludes_gangway(const std::string& ucx_tls);

// The variable from which UCC takes its transports. Null if the user has set none.
const char* ucc_list_variable();

// Whether UCC will take ranks in other containers for neighbours, and fail to open their memory.
bool allows_ucc_cuda();

// Unless the user has chosen, leaves UCC its transports other than `cuda`, of which `nccl` is the
// one that it prefers. It is an error if the user's choice fails between containers and this
// process is in one.
Status keep_ucc_off_cuda();

}  // namespace gangway
