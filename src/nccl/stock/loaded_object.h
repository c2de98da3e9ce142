#pragma once

#include <link.h>

#include <string_view>

#include "base/error.h"

namespace gangway::nccl {

// The dynamic section of something that dlopen() has returned.
class LoadedObject {
 public:
  explicit LoadedObject(void* handle);

  bool needs(std::string_view soname) const;

  // Points its references to its own nccl* functions back at them. The loader has bound them to
  // ours, which come first. RTLD_DEEPBIND would also part it from a preloaded malloc.
  Status bind_to_itself() const;

 private:
  ElfW(Xword) value_of(ElfW(Sxword) tag) const;
  template <class T>
  T* address_of(ElfW(Sxword) tag) const;
  Status overwrite(ElfW(Addr) slot, ElfW(Addr) value) const;

  link_map* map_ = nullptr;
};

}  // namespace gangway::nccl
