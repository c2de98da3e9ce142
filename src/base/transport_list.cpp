#include "base/transport_list.h"

#include <algorithm>

#include "base/pid_namespace.h"
#include "base/settings.h"
#include "base/text.h"

namespace gangway {

bool is_switched_off() { return lowercase(setting::kMode.value()) == "off"; }

bool offers_transfers() {
  return !is_switched_off() && lowercase(setting::kDevice.value()) != "cpu";
}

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

std::optional<std::string> ucx_tls_without_gangway(const std::string& value) {
  const std::string added = text(",{}", kUcxTransportName);
  if (!value.ends_with(added)) return std::nullopt;
  return value.substr(0, value.size() - added.size());
}

bool excludes_gangway(const std::string& ucx_tls) {
  const TransportList list(ucx_tls_with_gangway(ucx_tls).value_or(ucx_tls));
  return !list.allows(kUcxTransportName) || !allows_cuda_copy(list);
}

const char* ucc_list_variable() {
  for (const char* name : {"UCC_CL_BASIC_TLS", "UCC_TLS"}) {
    if (!environment(name).empty()) return name;
  }
  return nullptr;
}

bool allows_ucc_cuda() {
  const char* name = ucc_list_variable();
  return name != nullptr && TransportList(environment(name)).allows("cuda");
}

Status keep_ucc_off_cuda() {
  const char* name = ucc_list_variable();
  if (name == nullptr) ::setenv("UCC_TLS", "^cuda", 1);
  if (name == nullptr || !allows_ucc_cuda() || !in_private_pid_namespace()) return {};
  return fail(cause::kUccCudaTransport, "{}={}", name, printable_line(environment(name)));
}

}  // namespace gangway
