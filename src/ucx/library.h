#pragma once

#include "base/error.h"
#include "ucx/abi.h"
#include "ucx/releases.h"

namespace gangway::ucx {

// One copy of UCX in this process. There can be several, and NIXL's has other file names and is not
// in the global scope, so we link to none and look up what we need.
struct Library {
  // From its libucp, which stays loaded from then on.
  static Result<Library> open(const std::string& libucp);

  const Release* release = nullptr;
  // Such a build of UCP aborts on a memory domain whose registrations it may not cache.
  bool has_assertions = false;

  ucs_list_link_t* components = nullptr;
  void* md_config_table = nullptr;
  void* iface_config_table = nullptr;
  void (*query_md_defaults)(MdAttributes*) = nullptr;
  AnyFunction estimate_perf = nullptr;
  AnyFunction query_iface_v2 = nullptr;
  decltype(&uct_component_query) query_component = nullptr;
  decltype(&uct_worker_progress_register_safe) add_progress = nullptr;
  decltype(&uct_worker_progress_unregister_safe) remove_progress = nullptr;

  // Whether UCX's own CUDA module has loaded and found a GPU.
  bool has_cuda() const;
};

}  // namespace gangway::ucx
