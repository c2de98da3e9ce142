#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <span>
#include <string>

#include "base/error.h"

namespace gangway::net {

// UCX's own TCP listener takes any client, and trusts what it then reads. This has the kernel drop
// every connection to it, except those from a proven peer's addresses while that peer is being
// joined.
class ListenerFilter {
 public:
  // The descriptors on which this process listens now.
  static std::set<int> listeners();

  // Takes those that are new since `before`, and whose ports are in UCX's address.
  Status guard(const std::set<int>& before, std::span<const std::byte> address);

  // UCX closes its listener for good if it once cannot accept, as for want of a descriptor.
  bool is_intact() const;
  // The numeric address that UCX has chosen to listen on.
  const std::string& host() const { return host_; }

  Status admit(std::span<const std::string> hosts);
  Status stop_admitting(std::span<const std::string> hosts);

 private:
  Status apply() const;

  // UCX owns the descriptors. Each has its socket's inode, since the number can be used again.
  std::map<int, ino_t> guarded_;
  std::string host_;
  std::multiset<std::string> admitted_;
};

}  // namespace gangway::net
