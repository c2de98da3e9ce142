find_package(GTest REQUIRED)
include(GoogleTest)

# Tests take far longer to optimise than to run. The reference is the exception.
add_compile_options(-O0 -Wno-sign-compare)
set_source_files_properties(support/reference.cpp support/batch.cpp PROPERTIES COMPILE_OPTIONS -O2)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(gangway_test_support STATIC ${support_sources})
target_include_directories(gangway_test_support PUBLIC .)
# NCCL's calls come from the real libnccl.so.2.
target_link_libraries(gangway_test_support INTERFACE gangway_cli nccl GTest::gtest_main)

# One program for each folder.
foreach(suite conformance)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  add_executable(${suite}_tests ${sources})
  target_link_libraries(${suite}_tests PRIVATE gangway_test_support)
  # An RPATH and not a RUNPATH, so that LD_LIBRARY_PATH cannot put NCCL itself in our place.
  target_link_options(${suite}_tests PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${suite}_tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
  add_dependencies(${suite}_tests gangway)
  gtest_discover_tests(${suite}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 300 LABELS ${suite})
endforeach()
