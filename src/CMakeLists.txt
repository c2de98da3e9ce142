function(sources_in variable)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# Apart, so that nothing else waits for nvcc.
add_library(gangway_kernels STATIC execute/gpu/kernel_image.cpp)
# A unity build would lose the dependency below, and keep old kernels.
set_target_properties(gangway_kernels PROPERTIES UNITY_BUILD OFF)
target_compile_definitions(gangway_kernels PRIVATE GANGWAY_CUDA_MAJOR=${GANGWAY_CUDA_MAJOR})
if(GANGWAY_FATBIN)
  add_dependencies(gangway_kernels gangway_fatbin)
  target_compile_definitions(gangway_kernels PRIVATE GANGWAY_FATBIN="${GANGWAY_FATBIN}")
  set_source_files_properties(execute/gpu/kernel_image.cpp PROPERTIES OBJECT_DEPENDS ${GANGWAY_FATBIN})
endif()

sources_in(core_sources base cuda topology rendezvous plan execute route peer comm)
list(FILTER core_sources EXCLUDE REGEX "kernel_image.cpp$|/ucx/")
add_library(gangway_core STATIC ${core_sources})
target_link_libraries(gangway_core INTERFACE gangway_kernels ${SODIUM_ARCHIVE} Threads::Threads
                                             ${CMAKE_DL_LIBS})
# Otherwise the compiler will not turn a choice between two floats into a vector blend.
set_source_files_properties(execute/cpu/move.cpp PROPERTIES
                            COMPILE_OPTIONS "-fno-trapping-math;$<$<CONFIG:Release>:-O3>")
# Unoptimised, it would take most of the sanitized tests' time.
if(GANGWAY_SANITIZE)
  set_property(SOURCE execute/cpu/move.cpp APPEND PROPERTY COMPILE_OPTIONS -O2)
endif()

sources_in(abi_sources nccl)
add_library(gangway_abi OBJECT ${abi_sources})

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/nccl/exports.map)
add_library(nccl SHARED $<TARGET_OBJECTS:gangway_abi>)
target_link_libraries(nccl PRIVATE gangway_core)
# nodelete: a root's thread may outlive a dlclose.
target_link_options(nccl PRIVATE "LINKER:--version-script=${exports}"
                    LINKER:--exclude-libs,ALL,-Bsymbolic,-z,nodelete)
set_target_properties(nccl PROPERTIES SOVERSION 2 LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gangway)

find_path(INCLUDE_UCX ucp/api/ucp.h)
find_library(UCP_LIBRARY ucp)
find_library(UCS_LIBRARY ucs)
if(INCLUDE_UCX AND UCP_LIBRARY AND UCS_LIBRARY)
  add_library(gangway-ucx MODULE route/net/ucx/module.cpp)
  target_include_directories(gangway-ucx SYSTEM PRIVATE ${INCLUDE_UCX})
  target_link_libraries(gangway-ucx PRIVATE ${UCP_LIBRARY} ${UCS_LIBRARY})
  target_link_options(gangway-ucx PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(gangway-ucx PROPERTIES CXX_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gangway)
  add_dependencies(nccl gangway-ucx)
else()
  message(STATUS "Without UCX's headers (libucx-dev), this build has no net route")
endif()

# The command has its own copy of the library, so that `bench` travels as one file.
sources_in(cli_sources broker cli)
list(FILTER cli_sources EXCLUDE REGEX "cli/(main.cpp|sanitizer_options.cpp|diagnose/[^/]*)$")
add_library(gangway_cli STATIC ${cli_sources})
target_link_libraries(gangway_cli INTERFACE gangway_core)
if(GANGWAY_SANITIZE MATCHES address)
  target_sources(gangway_cli INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/cli/sanitizer_options.cpp)
endif()

sources_in(diagnose_sources diagnose cli/diagnose)
add_library(gangway_diagnose STATIC ${diagnose_sources})
# GCC 12 sees an overlap in "literal" + std::string (its bug 105651).
target_compile_options(gangway_diagnose PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# Reading logs gains nothing from -O3, which takes longer to compile.
if(CMAKE_BUILD_TYPE STREQUAL Release AND CMAKE_CXX_FLAGS_RELEASE MATCHES -O3)
  target_compile_options(gangway_diagnose PRIVATE -O2)
endif()
foreach(name re2 pugixml yaml-cpp z)
  # The archive where there is one, so that the command stays one file.
  find_library(LIBRARY_${name} NAMES lib${name}.a ${name} REQUIRED)
  target_link_libraries(gangway_diagnose INTERFACE ${LIBRARY_${name}})
endforeach()
# Newer releases of RE2 need Abseil.
find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED re2)
list(REMOVE_ITEM RE2_STATIC_LIBRARIES re2)
target_link_libraries(gangway_diagnose INTERFACE gangway_cli ${RE2_STATIC_LIBRARIES})

add_executable(gangway cli/main.cpp $<TARGET_OBJECTS:gangway_abi>)
target_link_libraries(gangway PRIVATE gangway_diagnose)
set_target_properties(gangway PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

configure_file(../include/gangway/gangway.h ${PROJECT_BINARY_DIR}/include/gangway/gangway.h COPYONLY)
