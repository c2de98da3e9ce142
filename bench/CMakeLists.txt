foreach(tool isolated_ranks setup_cost cost_table)
  add_executable(${tool} ${tool}.cpp)
  target_link_libraries(${tool} PRIVATE gangway_cli gangway_nccl)
endforeach()

foreach(tool notice_time fault_rounds init_scale)
  add_executable(${tool} ${tool}.cpp)
  target_link_libraries(${tool} PRIVATE gangway_test_support)
  target_link_options(${tool} PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${tool} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
endforeach()

# The tests use only isolated_ranks, and a sanitized benchmark measures nothing.
if(GANGWAY_SANITIZE)
  set_target_properties(setup_cost cost_table notice_time fault_rounds init_scale PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  add_executable(mpi_all_reduce mpi_all_reduce.cpp)
  target_link_libraries(mpi_all_reduce PRIVATE gangway_options MPI::MPI_CXX)
endif()
