#pragma once

#include <string>
#include <vector>

namespace gangway {

// The paths of the shared objects that this process has loaded, in whatever scope.
std::vector<std::string> loaded_libraries();

// Of the object that holds an address. Empty if there is none.
std::string library_at(const void* address);

// What dlsym finds in a loaded library, or in those that it needs. Null if it is not loaded.
void* symbol_in(const std::string& library, const char* name);

// Opens a file that lies beside the object which holds `own_address`, and finds a function in it.
// Null if either is missing, and dlerror() then says why.
void* function_beside(const void* own_address, const char* file, const char* name);

}  // namespace gangway
