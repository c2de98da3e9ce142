#pragma once

#include <uct/api/uct.h>

#include <array>
#include <cstdint>

// The parts of UCX's interface to its transports that it does not install headers for. They are the
// same in every release of ucx/releases.h. A structure that UCX makes is declared only as far as we
// use it. What the public headers of 1.13 declare has stayed the same too.

namespace gangway::ucx {

struct ConfigEntry {
  const char* name = "";
  const char* prefix = "";
  void* table = nullptr;
  std::size_t size = 0;
  ucs_list_link_t list{};
  std::uint8_t flags = 0;
};

// Its signature may depend on the release.
using AnyFunction = void (*)();

// uct_component_t
struct ComponentAbi {
  std::array<char, UCT_COMPONENT_NAME_MAX> name{};
  ucs_status_t (*query_md_resources)(ComponentAbi*, uct_md_resource_desc_t**, unsigned*) = nullptr;
  ucs_status_t (*md_open)(ComponentAbi*, const char*, const void*, struct MdAbi**) = nullptr;
  AnyFunction cm_open = nullptr;
  AnyFunction rkey_unpack = nullptr;
  AnyFunction rkey_ptr = nullptr;
  ucs_status_t (*rkey_release)(ComponentAbi*, uct_rkey_t, void*) = nullptr;
  ucs_status_t (*rkey_compare)(ComponentAbi*, uct_rkey_t, uct_rkey_t, const void*, int*) = nullptr;
  ConfigEntry md_config;
  ConfigEntry cm_config;
  ucs_list_link_t transports{};
  ucs_list_link_t list{};
  std::uint64_t flags = 0;
  void (*md_vfs_init)(MdAbi*) = nullptr;
};

// uct_md_attr_v2_t
struct MdAttributes {
  static constexpr std::uint64_t kInvalidatesRma = 1U << 11U;
  static constexpr std::uint64_t kInvalidatesAtomics = 1U << 12U;

  std::uint64_t field_mask;
  std::uint64_t max_alloc;
  std::size_t max_reg;
  std::uint64_t flags;
  std::uint64_t reg_mem_types;
  std::uint64_t reg_nonblock_mem_types;
  std::uint64_t cache_mem_types;
  std::uint64_t gva_mem_types;
  std::uint64_t detect_mem_types;
  std::uint64_t alloc_mem_types;
  std::uint64_t access_mem_types;
  std::uint64_t dmabuf_mem_types;
  ucs_linear_func_t reg_cost;
  std::array<char, UCT_COMPONENT_NAME_MAX> component_name;
  std::size_t rkey_packed_size;
};

// uct_md_mem_dereg_params_t
struct DeregisterParameters {
  static constexpr std::uint64_t kHasFlags = 2;
  static constexpr unsigned kInvalidate = 1;  // It then has a completion.

  std::uint64_t field_mask;
  unsigned flags;
  uct_mem_h memh;
  uct_completion_t* completion;
};

// uct_md_ops_t, with room for the entries of later releases.
struct MdOperations {
  void (*close)(MdAbi*);
  ucs_status_t (*query)(MdAbi*, MdAttributes*);
  std::array<AnyFunction, 3> alloc_free_and_advise;
  ucs_status_t (*mem_reg)(MdAbi*, void*, std::size_t, const void*, uct_mem_h*);
  ucs_status_t (*mem_dereg)(MdAbi*, const DeregisterParameters*);
  AnyFunction mem_query;
  ucs_status_t (*mkey_pack)(MdAbi*, uct_mem_h, void*, std::size_t, const void*, void*);
  std::array<AnyFunction, 8> others;
};

// uct_md_t
struct MdAbi {
  const MdOperations* operations;
  ComponentAbi* component;
};

// uct_tl_device_resource_t
struct DeviceResource {
  std::array<char, UCT_DEVICE_NAME_MAX> name;
  uct_device_type_t type;
  ucs_sys_device_t sys_device;
};

// uct_tl_t
struct TransportAbi {
  std::array<char, UCT_TL_NAME_MAX> name{};
  ucs_status_t (*query_devices)(MdAbi*, DeviceResource**, unsigned*) = nullptr;
  ucs_status_t (*iface_open)(MdAbi*, uct_worker_h, const uct_iface_params_t*, const void*,
                             uct_iface_h*) = nullptr;
  ConfigEntry config;
  ucs_list_link_t list{};
};

// uct_iface_internal_ops_t, whose order depends on the release.
using InternalOperations = std::array<AnyFunction, 16>;

// uct_base_iface_t. UCX reads and writes the rest of it, where zeros will do.
struct IfaceAbi : uct_iface {
  const InternalOperations* internal_operations = nullptr;
  MdAbi* md = nullptr;
  uct_worker_h worker = nullptr;
  std::array<std::byte, 4096> rest{};
};

// How uct_iface_is_reachable_params_t and uct_ep_is_connected_params_t both begin.
struct PeerAddress {
  static constexpr std::uint64_t kHasIfaceAddress = 2;

  std::uint64_t field_mask;
  const void* device_address;
  const void* iface_address;
};

template <class Function>
AnyFunction erase(Function* function) {
  return reinterpret_cast<AnyFunction>(function);
}

// For any entry that we do not provide.
inline AnyFunction unsupported() {
  return erase(+[] { return UCS_ERR_UNSUPPORTED; });
}

inline void complete(uct_completion_t* completion, ucs_status_t status) {
  if (completion == nullptr) return;
  if (completion->status == UCS_OK) completion->status = status;
  if (--completion->count == 0) completion->func(completion);
}

}  // namespace gangway::ucx
