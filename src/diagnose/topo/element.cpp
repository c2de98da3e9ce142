#include "diagnose/topo/element.h"

#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include <sstream>

#include "diagnose/pattern.h"
#include "topology/sysfs.h"

namespace gangway::diagnose {
namespace {

constexpr int kDeepestXml = 32;
constexpr int kMostElements = 8192;
constexpr int kMostMergedElements = 65'536;
constexpr std::size_t kMostAttributes = 64;

Status check_size(std::size_t depth, int count, int most, std::size_t attributes) {
  if (depth > kDeepestXml) {
    return fail(Code::kInvalidArgument, "the XML is nested more than {} deep", kDeepestXml);
  }
  if (count > most) {
    return fail(Code::kInvalidArgument, "the XML has more than {} elements", most);
  }
  if (attributes <= kMostAttributes) return {};
  return fail(Code::kInvalidArgument, "an XML element has more than {} attributes",
              kMostAttributes);
}

Result<Element> adopt(const pugi::xml_node& node, int depth, int& count) {
  GW_TRY(check_size(depth, ++count, kMostElements, 0));
  Element element{node.name()};
  for (const pugi::xml_attribute& attribute : node.attributes()) {
    element.set(attribute.name(), printable_line(attribute.value()));
    GW_TRY(check_size(depth, count, kMostElements, element.attributes.size()));
  }
  for (const char* name : {"name", "busid", "target", "numaid"}) GW_TRY(check_name(element[name]));
  for (const pugi::xml_node& child : node.children()) {
    if (child.type() != pugi::node_element) continue;
    GW_ASSIGN(element.children.emplace_back(), adopt(child, depth + 1, count));
  }
  return element;
}

void emit(const Element& element, pugi::xml_node parent) {
  pugi::xml_node node = parent.append_child(element.tag.c_str());
  for (const auto& [name, value] : element.attributes) {
    node.append_attribute(name.c_str()) = value.c_str();
  }
  for (const Element& child : element.children) emit(child, node);
}

int depth_of(const Element& element) {
  int deepest = 0;
  for (const Element& child : element.children) {
    if (child.tag == "cpu" || child.tag == "pci") deepest = std::max(deepest, 1 + depth_of(child));
  }
  return deepest;
}

// Not by host_hash, which differs between containers.
std::string identity_of(const Element& element) {
  return element.tag + " " + element["numaid"] + element["name"] + lowercase(element["target"]);
}

Status absorb_attributes(Element& known, const Element& told) {
  for (const auto& [name, value] : told.attributes) {
    const std::string own = known[name];
    if (own.empty()) known.set(name, value);
    const bool identifies = known.tag == "pci" && (name == "device" || name == "vendor");
    if (identifies && !own.empty() && !value.empty() && own != value) {
      return fail(Code::kInvalidArgument,
                  "the views are of different machines: {} has the {} {} in one and {} in another",
                  known.bus_id(), name, own, value);
    }
  }
  return {};
}

// Adds views to a tree, in time that is about linear in their size.
class Merger {
 public:
  explicit Merger(Element first) : system_(std::move(first)) {
    Place top;
    index_children(system_, top);
  }

  Status add(const Element& view) {
    Place top;
    GW_TRY(absorb(system_, top, view));
    while (!later_.empty()) {
      const Element& told = *later_.back();
      later_.pop_back();
      Place place = devices_.at(told.bus_id());
      Element* known = &system_;
      for (const std::size_t child : place) known = &known->children[child];
      GW_TRY(absorb(*known, place, told));
    }
    return {};
  }

  Element take() { return std::move(system_); }

 private:
  // The number of the child at each level. Unlike a pointer, it holds while the tree grows.
  using Place = std::vector<std::size_t>;

  void index(const Element& child, Place place, std::size_t number) {
    if (child.tag != "pci") {
      others_.emplace(std::pair(std::move(place), identity_of(child)), number);
      return;
    }
    place.push_back(number);
    devices_.emplace(child.bus_id(), std::move(place));
  }

  void index_children(const Element& parent, Place& place) {
    for (std::size_t number = 0; number < parent.children.size(); ++number, ++count_) {
      index(parent.children[number], place, number);
      place.push_back(number);
      index_children(parent.children[number], place);
      place.pop_back();
    }
  }

  // Adds only below `known`. The devices that the tree has already go to `later_`.
  Status absorb(Element& known, Place& place, const Element& told) {
    GW_TRY(absorb_attributes(known, told));
    GW_TRY(check_size(place.size(), count_, kMostMergedElements, known.attributes.size()));
    for (const Element& child : told.children) {
      if (child.tag == "pci" && devices_.contains(child.bus_id())) {
        later_.push_back(&child);
        continue;
      }
      const auto twin = others_.find({place, identity_of(child)});
      const bool is_new = twin == others_.end();
      const std::size_t number = is_new ? known.children.size() : twin->second;
      if (is_new) {
        known.children.push_back({child.tag, child.attributes});
        ++count_;
      }
      place.push_back(number);
      GW_TRY(absorb(known.children[number], place, child));
      place.pop_back();
      if (!is_new) continue;
      // A switch whose devices all have a place already is another view's way to the same ones.
      if (known.children.back().children.empty() && !child.children.empty()) {
        known.children.pop_back();
        --count_;
      } else {
        index(child, place, number);
      }
    }
    return {};
  }

  Element system_;
  int count_ = 1;
  std::map<std::string, Place> devices_;                         // By address.
  std::map<std::pair<Place, std::string>, std::size_t> others_;  // By parent and identity.
  std::vector<const Element*> later_;
};

}  // namespace

Status check_name(std::string_view name) {
  if (name.size() <= kLongestName) return {};
  return fail(Code::kInvalidArgument, "a name is longer than {} bytes: {}...", kLongestName,
              name.substr(0, 40));
}

std::string Element::operator[](std::string_view name) const {
  for (const auto& [own, value] : attributes) {
    if (own == name) return value;
  }
  return "";
}

void Element::set(const std::string& name, const std::string& value) {
  for (auto& [own, old] : attributes) {
    if (own != name) continue;
    old = value;
    return;
  }
  attributes.emplace_back(name, value);
}

const Element* Element::child(std::string_view child_tag) const {
  const auto found = std::ranges::find(children, child_tag, &Element::tag);
  return found == children.end() ? nullptr : &*found;
}

Element& Element::child_with(const std::string& child_tag, const std::string& name,
                             const std::string& value) {
  for (Element& known : children) {
    if (known.tag == child_tag && known[name] == value) return known;
  }
  return children.emplace_back(Element{child_tag, {{name, value}}});
}

std::string Element::bus_id() const {
  const std::string spelled = (*this)["busid"];
  const std::string normal = normal_bus_id(spelled);
  return normal.empty() ? spelled : normal;
}

Result<Element> parse_nccl_xml(std::string_view xml) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
  // What was parsed before an error is still there, and says whether it is past a limit.
  int count = 0;
  GW_ASSIGN(Element system, adopt(document.child("system"), 0, count));
  if (!parsed) {
    return fail(Code::kInvalidUsage, "the XML is malformed in its line {}: {}",
                1 + std::ranges::count(xml.substr(0, parsed.offset), '\n'), parsed.description());
  }
  if (system.child("cpu") == nullptr) return fail(Code::kInvalidUsage, "the XML has no <cpu>");
  return system;
}

std::string nccl_xml(const Element& system) {
  pugi::xml_document document;
  emit(system, document);
  std::ostringstream stream;
  document.save(stream, "  ", pugi::format_indent | pugi::format_no_declaration);
  // NCCL's parser takes a blank before "/>" for the start of an attribute.
  return replace_all(stream.str(), " />\n", "/>\n");
}

Result<Element> merge_trees(std::vector<Element> views) {
  // A view from a container without /sys is flat, and must not decide where a device goes.
  std::multimap<int, Element*, std::greater<>> deepest_first;
  for (Element& view : views) deepest_first.emplace(depth_of(view), &view);
  Merger merger(std::move(*deepest_first.extract(deepest_first.begin()).mapped()));
  for (const auto& [depth, view] : deepest_first) {
    if (const Status added = merger.add(*view); !added) {
      return fail(Code::kInvalidArgument, "merging the views: {}", added.error().detail);
    }
  }
  return merger.take();
}

std::string invented_bus_id(int number) {
  return text("ffff:{:02x}:{:02x}.0", 0xff - number / 32, number % 32);
}

}  // namespace gangway::diagnose
