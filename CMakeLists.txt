cmake_minimum_required(VERSION 3.22)
project(gangway VERSION 0.1.0 LANGUAGES CXX)

option(GANGWAY_CUDA "Build the GPU kernels if nvcc is found" ON)
set(GANGWAY_CUDA_ARCHITECTURES "all-major" CACHE STRING
    "all-major, native, or compute capabilities such as 80;90. The last also gets PTX")
option(GANGWAY_TESTS "Build the tests and benchmarks" OFF)
set(GANGWAY_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(GANGWAY_FUZZ "With clang and GANGWAY_SANITIZE, build tests/fuzzer" OFF)
option(GANGWAY_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
# Stops with the name of Debian's package, since pip and others get here without ./dev.
function(require variable package)
  if(NOT ${variable})
    message(FATAL_ERROR "gangway needs ${package}. On Debian or Ubuntu, `./dev build` in its source "
                        "installs all that it needs.")
  endif()
endfunction()
find_library(SODIUM_ARCHIVE libsodium.a)
require(SODIUM_ARCHIVE libsodium-dev)
find_library(ZLIB_ARCHIVE libz.a)
require(ZLIB_ARCHIVE zlib1g-dev)
set(headers fmt/core.h tl/expected.hpp sodium.h CLI/CLI.hpp nlohmann/json.hpp re2/re2.h pugixml.hpp
            yaml-cpp/yaml.h zlib.h utf8cpp/utf8.h)
set(packages libfmt-dev libexpected-dev libsodium-dev libcli11-dev nlohmann-json3-dev libre2-dev
             libpugixml-dev libyaml-cpp-dev zlib1g-dev libutfcpp-dev)

# What every target of ours is compiled and linked with.
add_library(gangway_options INTERFACE)
foreach(header package IN ZIP_LISTS headers packages)
  string(MAKE_C_IDENTIFIER "INCLUDE_${header}" variable)
  find_path(${variable} ${header})
  require(${variable} ${package})
  target_include_directories(gangway_options SYSTEM INTERFACE ${${variable}})
endforeach()
target_include_directories(gangway_options INTERFACE src include)

# A fused multiply-add would round differently from one processor to the next.
set(compile -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -ffp-contract=off
            -fno-semantic-interposition -ffunction-sections -fdata-sections)
# Recent releases of clang blame us for what std::stable_sort of GCC 12's library uses.
list(APPEND compile $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
set(link LINKER:--gc-sections,-z,relro,-z,now)
if(GANGWAY_WERROR)
  list(APPEND compile -Werror)
endif()
if(GANGWAY_FUZZ)
  list(APPEND compile -fsanitize=fuzzer-no-link)
endif()
if(GANGWAY_SANITIZE)
  list(APPEND compile -fsanitize=${GANGWAY_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1)
  # Each side of the driver's C interface has types of its own for the same handles.
  list(APPEND compile $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  # Compilers differ in which sanitizers they announce, and how.
  target_compile_definitions(gangway_options INTERFACE _GLIBCXX_ASSERTIONS GANGWAY_SANITIZED)
  list(APPEND link -fsanitize=${GANGWAY_SANITIZE})
else()
  # So that everything runs in an image that has only glibc.
  list(APPEND link -static-libstdc++ -static-libgcc)
  # Only here, since clang leaves a library's calls to its sanitizers for the program to define.
  list(APPEND link LINKER:-z,defs)
endif()
target_compile_options(gangway_options INTERFACE ${compile})
target_link_options(gangway_options INTERFACE ${link})

include(cmake/kernels.cmake)
target_compile_definitions(gangway_options INTERFACE FMT_HEADER_ONLY GANGWAY_VERSION="${PROJECT_VERSION}"
                                                     GANGWAY_CUDA_MAJOR=${GANGWAY_CUDA_MAJOR})
include(cmake/layers.cmake)
# UCX looks only for plugins whose names end as its own libraries' do.
set(GANGWAY_PLUGIN_SUFFIXES .so .so.0 .so.0.0.0)
add_subdirectory(src)
include(packaging/packages.cmake)

if(GANGWAY_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
