#include "ucx/memory_domain.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/log.h"
#include "base/settings.h"
#include "base/transport_list.h"
#include "ucx/status.h"

namespace gangway::ucx {
namespace {

using transfer::MemoryKey;
using transfer::RemoteMemory;

const Library& library_of(ComponentAbi* component) {
  return static_cast<Component*>(component)->library;
}

// Says so once, and then lets UCX go on without us if it may.
ucs_status_t decline(const Error& error, ucs_status_t to_go_on, std::atomic<bool>& has_said) {
  const bool is_denied = ucs_status_of(error) == UCS_ERR_INVALID_ADDR;
  const bool goes_on = !is_denied && transfer::may_fall_back();
  if (!error.shown && !has_said.exchange(true)) {
    log(Level::kNotice,
        text("{}: {}",
             goes_on ? "GPU transfers with a peer on this machine are left to UCX's own transports"
                     : "a GPU transfer cannot be made",
             describe(error)));
  }
  return goes_on ? to_go_on : ucs_status_of(error);
}

ucs_status_t query_resources(ComponentAbi* component, uct_md_resource_desc_t** resources,
                             unsigned* count) {
  return guarded([&] {
    *resources = static_cast<uct_md_resource_desc_t*>(std::calloc(1, sizeof **resources));
    if (*resources == nullptr) return UCS_ERR_NO_MEMORY;
    std::ranges::copy(component->name, (*resources)->md_name);
    const bool is_usable =
        library_of(component).has_cuda() && allows_cuda_copy(TransportList(environment("UCX_TLS")));
    *count = is_usable ? 1 : 0;
    return UCS_OK;
  });
}

ucs_status_t query(MdAbi* md, MdAttributes* attributes) {
  constexpr std::uint64_t kCuda = 1U << UCS_MEMORY_TYPE_CUDA;
  const Library& library = library_of(md->component);
  library.query_md_defaults(attributes);
  attributes->flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_MEMH | UCT_MD_FLAG_NEED_RKEY |
                      UCT_MD_FLAG_INVALIDATE | MdAttributes::kInvalidatesRma |
                      MdAttributes::kInvalidatesAtomics;
  attributes->reg_mem_types = attributes->access_mem_types = kCuda;
  // A cached registration covers more than the program asked for, and outlasts its ucp_mem_unmap.
  attributes->cache_mem_types = library.has_assertions ? kCuda : 0;
  attributes->rkey_packed_size = MemoryKey::kPackedBytes;
  return UCS_OK;
}

ucs_status_t register_memory(MdAbi* /*md*/, void* address, std::size_t bytes,
                             const void* /*parameters*/, uct_mem_h* handle) {
  return guarded([&] {
    auto registration = transfer::Registration::create(static_cast<std::byte*>(address), bytes);
    static std::atomic<bool> has_said = false;
    const ucs_status_t status =
        registration ? UCS_OK : decline(registration.error(), UCS_OK, has_said);
    if (status == UCS_OK)
      *handle = new MemoryHandle(registration ? std::move(*registration) : nullptr);
    return status;
  });
}

ucs_status_t deregister_memory(MdAbi* /*md*/, const DeregisterParameters* parameters) {
  delete static_cast<MemoryHandle*>(parameters->memh);
  if ((parameters->field_mask & DeregisterParameters::kHasFlags) != 0 &&
      (parameters->flags & DeregisterParameters::kInvalidate) != 0) {
    complete(parameters->completion, UCS_OK);
  }
  return UCS_OK;
}

// Zeros stand for memory that is left to UCX.
ucs_status_t pack_key(MdAbi* /*md*/, uct_mem_h handle, void* /*address*/, std::size_t /*bytes*/,
                      const void* /*parameters*/, void* packed) {
  return guarded([&] {
    std::memset(packed, 0, MemoryKey::kPackedBytes);
    const MemoryHandle& registration = *static_cast<MemoryHandle*>(handle);
    if (!registration) return UCS_OK;
    const Result<MemoryKey> key = registration->key();
    static std::atomic<bool> has_said = false;
    if (!key) return decline(key.error(), UCS_OK, has_said);
    key->pack(std::span<char, MemoryKey::kPackedBytes>(static_cast<char*>(packed),
                                                       MemoryKey::kPackedBytes));
    return UCS_OK;
  });
}

ucs_status_t unpack_key(ComponentAbi* /*component*/, const void* packed, uct_rkey_t* unpacked,
                        void** handle) {
  return guarded([&] {
    static std::atomic<bool> has_said = false;
    const std::span<const char, MemoryKey::kPackedBytes> bytes(static_cast<const char*>(packed),
                                                               MemoryKey::kPackedBytes);
    const Result<MemoryKey> key =
        std::ranges::count(bytes, 0) == std::ssize(bytes)
            ? fail(cause::kGpuSharingFailed,
                   "the peer could not register its memory, and its log says why")
            : MemoryKey::unpack(bytes);
    if (!key) return decline(key.error(), UCS_ERR_UNREACHABLE, has_said);
    if (!transfer::Origin::own().may_be_a_neighbour_of(key->origin)) return UCS_ERR_UNREACHABLE;
    const Result<transfer::Agent*> agent = transfer::Agent::of_this_thread();
    if (!agent) return decline(agent.error(), UCS_ERR_UNREACHABLE, has_said);

    auto memory = RemoteMemory::attach(**agent, *key);
    // The agent marks the errors that it has given for this peer before.
    if (std::atomic<bool> of_peer = false; !memory)
      return decline(memory.error(), UCS_ERR_UNREACHABLE, of_peer);
    *unpacked = std::bit_cast<uct_rkey_t>(new RemoteKey(*key, std::move(*memory)));
    *handle = nullptr;
    return UCS_OK;
  });
}

ucs_status_t unpack_key_with_parameters(ComponentAbi* component, const void* packed,
                                        const void* /*parameters*/, uct_rkey_t* unpacked,
                                        void** handle) {
  return unpack_key(component, packed, unpacked, handle);
}

ucs_status_t release_key(ComponentAbi* /*component*/, uct_rkey_t key, void* /*handle*/) {
  delete std::bit_cast<RemoteKey*>(key);
  return UCS_OK;
}

ucs_status_t compare_keys(ComponentAbi* /*component*/, uct_rkey_t a, uct_rkey_t b,
                          const void* /*parameters*/, int* order) {
  *order = std::memcmp(std::bit_cast<RemoteKey*>(a)->region().data(),
                       std::bit_cast<RemoteKey*>(b)->region().data(), sizeof(transfer::RegionId));
  return UCS_OK;
}

ucs_status_t open_domain(ComponentAbi* component, const char* /*name*/, const void* /*config*/,
                         MdAbi** md) {
  static const MdOperations operations = [] {
    MdOperations table{.close = [](MdAbi* closed) { delete closed; },
                       .query = query,
                       .alloc_free_and_advise = {},
                       .mem_reg = register_memory,
                       .mem_dereg = deregister_memory,
                       .mem_query = unsupported(),
                       .mkey_pack = pack_key,
                       .others = {}};
    table.alloc_free_and_advise.fill(unsupported());
    table.others.fill(unsupported());
    return table;
  }();
  *md = new (std::nothrow) MdAbi{&operations, component};
  return *md == nullptr ? UCS_ERR_NO_MEMORY : UCS_OK;
}

}  // namespace

Result<const RemoteMemory*> RemoteKey::memory_for(transfer::Agent& agent) {
  const auto is_for_agent = [&](const RemoteMemory& memory) { return &memory.agent() == &agent; };
  const auto found = std::ranges::find_if(attachments_, is_for_agent);
  if (found != attachments_.end() && !found->is_disconnected()) return &*found;
  GW_ASSIGN(auto memory, RemoteMemory::attach(agent, key_));
  std::erase_if(attachments_, is_for_agent);
  return &attachments_.emplace_back(std::move(memory));
}

void add_memory_domain(Component& component) {
  component.query_md_resources = query_resources;
  component.md_open = open_domain;
  component.cm_open = component.rkey_ptr = unsupported();
  component.rkey_unpack = component.library.release->rkey_unpack_has_parameters
                              ? erase(unpack_key_with_parameters)
                              : erase(unpack_key);
  component.rkey_release = release_key;
  component.rkey_compare = compare_keys;
  component.md_vfs_init = [](MdAbi* /*md*/) {};
}

}  // namespace gangway::ucx
