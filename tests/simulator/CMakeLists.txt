# One library under two names, for LD_LIBRARY_PATH. It is never installed.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(simulator SHARED ${sources})
target_include_directories(simulator PRIVATE ..)
target_link_libraries(simulator PRIVATE gangway_core)
target_link_options(simulator PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                    LINKER:-Bsymbolic,-z,defs,-z,nodelete)
set_target_properties(simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
file(CREATE_LINK libcuda.so.1 ${CMAKE_CURRENT_BINARY_DIR}/libnvidia-ml.so.1 SYMBOLIC)
