#include "base/loaded_libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace gangway {

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
        if (object->dlpi_name[0] != '\0')
          static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

std::string library_at(const void* address) {
  Dl_info info{};
  return ::dladdr(address, &info) == 0 || info.dli_fname == nullptr ? "" : info.dli_fname;
}

void* symbol_in(const std::string& library, const char* name) {
  void* handle = ::dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* symbol = ::dlsym(handle, name);
  ::dlclose(handle);
  return symbol;
}

void* function_beside(const void* own_address, const char* file, const char* name) {
  std::error_code ignored;
  const auto path =
      std::filesystem::weakly_canonical(library_at(own_address), ignored).parent_path() / file;
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  return library == nullptr ? nullptr : ::dlsym(library, name);
}

}  // namespace gangway
