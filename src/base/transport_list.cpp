#include "base/transport_list.h"

#include <algorithm>

#include "base/text.h"

namespace gangway {

TransportList::TransportList(std::string_view value) {
  value = trim(value);
  excludes_ = value.starts_with('^');
  names_ = split(value.substr(excludes_ ? 1 : 0), ',');
  if (names_.empty() || names_ == std::vector<std::string>{"all"}) {
    excludes_ = true;
    names_.clear();
  }
}

bool TransportList::allows(std::string_view name, std::string_view alias) const {
  // A backslash in front turns UCX's aliases off.
  return excludes_ != std::ranges::any_of(names_, [&](std::string_view listed) {
           return listed == name || listed == alias ||
                  (listed.starts_with('\\') && listed.substr(1) == name);
         });
}

bool allows_cuda_copy(const TransportList& ucx_tls) { return ucx_tls.allows("cuda_copy", "cuda"); }

std::optional<std::string> ucx_tls_with_gangway(const std::string& value) {
  const TransportList list(value);
  if (trim(value).starts_with('^') || list.allows(kUcxTransportName) || !allows_cuda_copy(list))
    return std::nullopt;
  return text("{},{}", trim(value), kUcxTransportName);
}

}  // namespace gangway
