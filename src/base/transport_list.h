#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gangway {

inline constexpr const char* kUcxTransportName = "gangway";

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

}  // namespace gangway
