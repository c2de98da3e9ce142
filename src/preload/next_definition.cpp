#include "preload/next_definition.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/loaded_libraries.h"

namespace gangway::preload {
namespace {

// Two installations of gangway may be preloaded, and must not pass a call back and forth.
bool is_real(const void* function) {
  return function != nullptr &&
         !std::filesystem::path(library_at(function)).filename().native().starts_with("libnccl.");
}

}  // namespace

void* next_definition(const char* name, const void* caller) {
  if (void* global = ::dlsym(RTLD_NEXT, name); is_real(global)) return global;
  // RTLD_NEXT does not see what was opened locally, as Python's modules are. After a tail call the
  // caller is not known either.
  std::vector<std::string> scopes = loaded_libraries();
  scopes.insert(scopes.begin(), library_at(caller));
  for (const std::string& path : scopes) {
    if (void* function = symbol_in(path, name); is_real(function)) return function;
  }
  return nullptr;
}

}  // namespace gangway::preload
