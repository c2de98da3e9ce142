#include "nccl/stock/loaded_object.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "base/bytes.h"

// NOLINTBEGIN(performance-no-int-to-ptr): ELF keeps addresses as integers.

namespace gangway::nccl {
namespace {

// Whether the loader made this page read-only after it had filled it in.
bool is_sealed(ElfW(Addr) page, ElfW(Addr) page_bytes) {
  std::pair wanted(page, page_bytes);
  return ::dl_iterate_phdr(
             [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
               const auto [start, bytes] = *static_cast<decltype(wanted)*>(data);
               for (const ElfW(Phdr) & segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
                 const ElfW(Addr) begin = info->dlpi_addr + segment.p_vaddr;
                 if (segment.p_type == PT_GNU_RELRO && start >= round_down(begin, bytes) &&
                     start < round_down(begin + segment.p_memsz, bytes)) {
                   return 1;
                 }
               }
               return 0;
             },
             &wanted) != 0;
}

}  // namespace

LoadedObject::LoadedObject(void* handle) { ::dlinfo(handle, RTLD_DI_LINKMAP, &map_); }

ElfW(Xword) LoadedObject::value_of(ElfW(Sxword) tag) const {
  for (const ElfW(Dyn)* entry = map_->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader adds the base to these entries, unless the section is read-only.
template <class T>
T* LoadedObject::address_of(ElfW(Sxword) tag) const {
  const ElfW(Addr) value = value_of(tag);
  return reinterpret_cast<T*>(value < map_->l_addr ? map_->l_addr + value : value);
}

bool LoadedObject::needs(std::string_view soname) const {
  for (const ElfW(Dyn)* entry = map_->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED && address_of<char>(DT_STRTAB) + entry->d_un.d_val == soname) {
      return true;
    }
  }
  return false;
}

Status LoadedObject::bind_to_itself() const {
  for (const auto& [table, size] :
       {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    for (const ElfW(Rela) & relocation :
         std::span(address_of<ElfW(Rela)>(table), value_of(size) / sizeof(ElfW(Rela)))) {
      const ElfW(Sym)& symbol = address_of<ElfW(Sym)>(DT_SYMTAB)[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const std::string_view name = address_of<char>(DT_STRTAB) + symbol.st_name;
      if (!name.starts_with("nccl") && !name.starts_with("pnccl")) continue;
      GW_TRY(overwrite(map_->l_addr + relocation.r_offset, map_->l_addr + symbol.st_value));
    }
  }
  return {};
}

Status LoadedObject::overwrite(ElfW(Addr) slot, ElfW(Addr) value) const {
  const auto page_bytes = static_cast<ElfW(Addr)>(::sysconf(_SC_PAGESIZE));
  const ElfW(Addr) page = round_down(slot, page_bytes);
  const auto protect = [&](int access) {
    if (!is_sealed(page, page_bytes)) return Status();
    return check_errno(::mprotect(reinterpret_cast<void*>(page), page_bytes, access), map_->l_name);
  };
  GW_TRY(protect(PROT_READ | PROT_WRITE));
  *reinterpret_cast<ElfW(Addr)*>(slot) = value;
  return protect(PROT_READ);
}

}  // namespace gangway::nccl

// NOLINTEND(performance-no-int-to-ptr)
