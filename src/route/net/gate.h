#pragma once

#include <set>
#include <span>
#include <string>

#include "base/error.h"

namespace gangway::net {

// UCX's own TCP listener takes any caller, and trusts what it then reads. This has the kernel drop
// every call to it, except those from a proven peer's addresses while that peer is being joined.
class Gate {
 public:
  // The descriptors on which this process listens now.
  static std::set<int> listeners();

  // Takes those that are new since `before`, and whose ports are in the transport's address.
  Status guard(const std::set<int>& before, std::span<const std::byte> address);

  Status admit(std::span<const std::string> hosts);
  Status stop_admitting(std::span<const std::string> hosts);

 private:
  Status apply() const;

  std::set<int> guarded_;  // UCX owns them.
  std::multiset<std::string> admitted_;
};

}  // namespace gangway::net
