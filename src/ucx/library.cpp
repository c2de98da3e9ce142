#include "ucx/library.h"

#include <dlfcn.h>
#include <link.h>

#include <bit>

namespace gangway::ucx {
namespace {

bool has_text(const std::string& library, std::string_view wanted) {
  struct Search {
    std::string_view library;
    std::string_view wanted;
  } search{library, wanted};
  const auto look_in = [](dl_phdr_info* object, std::size_t /*size*/, void* argument) {
    const auto& [name, sought] = *static_cast<Search*>(argument);
    if (name != object->dlpi_name) return 0;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
      const std::string_view bytes(std::bit_cast<const char*>(object->dlpi_addr + segment.p_vaddr),
                                   segment.p_filesz);
      if (bytes.find(sought) != std::string_view::npos) return 1;
    }
    return 0;
  };
  return ::dl_iterate_phdr(look_in, &search) != 0;
}

}  // namespace

Result<Library> Library::open(const std::string& libucp) {
  void* handle = ::dlopen(libucp.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  std::vector<std::string> missing;
  const auto find = [&]<class Pointer>(const char* name, Pointer& pointer) {
    pointer = reinterpret_cast<Pointer>(handle == nullptr ? nullptr : ::dlsym(handle, name));
    if (pointer == nullptr) missing.emplace_back(name);
  };
  const char* (*version_of_ucp)() = nullptr;
  find("ucp_get_version_string", version_of_ucp);
  const std::string version = version_of_ucp == nullptr ? "of no known version" : version_of_ucp();

  Library library{.release = find_release(version)};
  if (library.release == nullptr) {
    return fail(cause::kUcxReleaseUnknown, "{} is UCX {}, and gangway knows {} to {}", libucp,
                version, kReleases.front().series, kReleases.back().series);
  }
  find("uct_components_list", library.components);
  find("uct_md_config_table", library.md_config_table);
  find("uct_iface_config_table", library.iface_config_table);
  find("uct_md_base_md_query", library.query_md_defaults);
  find("uct_base_iface_estimate_perf", library.estimate_perf);
  find("uct_component_query", library.query_component);
  find("uct_worker_progress_register_safe", library.add_progress);
  find("uct_worker_progress_unregister_safe", library.remove_progress);
  if (!missing.empty()) {
    return fail(cause::kUcxReleaseUnknown, "{} says that it is UCX {}, but lacks {}", libucp,
                version, join(missing, ", "));
  }
  find("uct_iface_base_query_v2",
       library.query_iface_v2);  // 1.20 has the entry and never calls it.
  // The message of that very assertion.
  library.has_assertions = has_text(libucp, "iterator mem_type=");
  return library;
}

bool Library::has_cuda() const {
  for (ucs_list_link_t* link = components->next; link != components; link = link->next) {
    auto* component = reinterpret_cast<ComponentAbi*>(reinterpret_cast<char*>(link) -
                                                      offsetof(ComponentAbi, list));
    if (std::string_view(component->name.data()) != "cuda_cpy") continue;
    uct_component_attr_t attributes{};
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    return query_component(reinterpret_cast<uct_component_h>(component), &attributes) == UCS_OK &&
           attributes.md_resource_count > 0;
  }
  return false;
}

}  // namespace gangway::ucx
