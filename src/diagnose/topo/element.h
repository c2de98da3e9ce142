#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// NCCL's topology XML, as a tree that keeps whatever it does not understand.

namespace gangway::diagnose {

inline constexpr const char* kBridgeClass = "0x060400";
inline constexpr const char* kGpuClass = "0x030200";
inline constexpr const char* kNicClass = "0x020000";
inline constexpr const char* kNvswitchClass = "0x068000";
inline constexpr const char* kCpuLinkClass = "0x068001";

// Of a device, an address, a container or a route. Names are shown once for each pair.
inline constexpr std::size_t kLongestName = 256;
Status check_name(std::string_view name);

struct Element {
  std::string tag;
  std::vector<std::pair<std::string, std::string>> attributes{};
  std::vector<Element> children{};

  // Empty if it is absent.
  std::string operator[](std::string_view name) const;
  void set(const std::string& name, const std::string& value);
  const Element* child(std::string_view child_tag) const;
  // The child with that value of that attribute, which is added if there is none.
  Element& child_with(const std::string& child_tag, const std::string& name,
                      const std::string& value);
  // As sysfs spells it, if it is a proper address.
  std::string bus_id() const;

  static Element system() { return {"system", {{"version", "1"}}}; }
};

// Text that holds one <system>. Past the limits on depth and size, the error is kInvalidArgument,
// and otherwise kInvalidUsage.
Result<Element> parse_nccl_xml(std::string_view xml);
std::string nccl_xml(const Element& system);

// One machine from partial views, which know a device by its address.
Result<Element> merge_trees(std::vector<Element> views);

// For switches that a VM hides, in a domain that no machine has.
std::string invented_bus_id(int number);

}  // namespace gangway::diagnose
