# One library under two names, for LD_LIBRARY_PATH. It is never installed.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(simulator SHARED ${sources})
target_include_directories(simulator PRIVATE ..)
# LeakSanitizer can crash on the dynamic thread-local data of a library that was opened late.
target_compile_options(simulator PRIVATE -ftls-model=initial-exec)
target_link_libraries(simulator PRIVATE gangway_execute)
target_link_options(simulator PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                    LINKER:-Bsymbolic,-z,nodelete)
set_target_properties(simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
file(CREATE_LINK libcuda.so.1 ${CMAKE_CURRENT_BINARY_DIR}/libnvidia-ml.so.1 SYMBOLIC)
