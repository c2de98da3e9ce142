# Finds nvcc, and sets GANGWAY_CUDA_MAJOR to its major version or to 0. Only the compiler is needed:
# nothing links against the toolkit.

# Compiles a .cu file into a fat binary, which the layer gets as NAME_image(). That has a target of its
# own, so that no other file waits for nvcc.
function(add_kernels layer name source)
  set(fatbin ${PROJECT_BINARY_DIR}/${name}.fatbin)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/kernel_image.cpp.in ${name}_image.cpp @ONLY)
  add_library(gangway_${name}_image STATIC ${name}_image.cpp)
  # A unity build would lose the dependency below, and keep old kernels.
  set_target_properties(gangway_${name}_image PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(gangway_${name}_image PRIVATE gangway_options)
  target_link_libraries(gangway_${layer} INTERFACE gangway_${name}_image)
  if(GANGWAY_CUDA_MAJOR EQUAL 0)
    return()
  endif()
  add_custom_command(
    OUTPUT ${fatbin}
    COMMAND ${GANGWAY_NVCC} ${nvcc_flags} -I${PROJECT_SOURCE_DIR}/src -MD -MF ${fatbin}.d
            -fatbin ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${fatbin}
    DEPENDS ${source}
    DEPFILE ${fatbin}.d
    COMMENT "Compiling the ${name} kernels"
    VERBATIM)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${name}_image.cpp PROPERTIES
                              OBJECT_DEPENDS ${fatbin})
endfunction()

set(GANGWAY_CUDA_MAJOR 0)
set(architectures ${GANGWAY_CUDA_ARCHITECTURES})
if(architectures STREQUAL "native")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" architectures "${capabilities}")
  string(REPLACE . "" architectures "${architectures}")
  list(REMOVE_DUPLICATES architectures)
endif()
if(GANGWAY_CUDA AND architectures)
  find_program(GANGWAY_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(GANGWAY_CUDA AND architectures AND GANGWAY_NVCC)
  execute_process(COMMAND ${GANGWAY_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
  if(nvcc_banner MATCHES "release ([0-9]+)\\." AND CMAKE_MATCH_1 GREATER_EQUAL 12)
    set(GANGWAY_CUDA_MAJOR ${CMAKE_MATCH_1})
  endif()
endif()
if(GANGWAY_CUDA_MAJOR EQUAL 0)
  message(STATUS "Without nvcc 12 or later and a GPU to compile for, this build runs on the CPU only")
  return()
endif()

if(architectures STREQUAL "all-major")
  # Code for X.0 runs on every X.y. The kernels need the memory model of 7.0.
  execute_process(COMMAND ${GANGWAY_NVCC} --list-gpu-code OUTPUT_VARIABLE codes)
  string(REGEX MATCHALL "[0-9]+" codes "${codes}")
  list(SORT codes COMPARE NATURAL)
  set(architectures "")
  set(covered_major 6)
  foreach(code ${codes})
    math(EXPR major "${code} / 10")
    if(major GREATER covered_major)
      list(APPEND architectures ${code})
      set(covered_major ${major})
    endif()
  endforeach()
endif()
message(STATUS "GPU kernels for: ${architectures}")

set(nvcc_flags -std=c++20 --expt-relaxed-constexpr -fmad=false --threads 0 -Xfatbin=-compress-all
               -Wno-deprecated-gpu-targets)
foreach(code ${architectures})
  list(APPEND nvcc_flags -gencode=arch=compute_${code},code=sm_${code})
endforeach()
list(GET architectures -1 newest)
list(APPEND nvcc_flags -gencode=arch=compute_${newest},code=compute_${newest})
if(GANGWAY_WERROR)
  list(APPEND nvcc_flags -Werror all-warnings)
endif()
