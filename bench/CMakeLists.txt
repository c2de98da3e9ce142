foreach(tool isolated_ranks setup_cost)
  add_executable(${tool} ${tool}.cpp $<TARGET_OBJECTS:gangway_abi>)
  target_link_libraries(${tool} PRIVATE gangway_cli)
endforeach()

add_executable(notice_time notice_time.cpp)
target_link_libraries(notice_time PRIVATE gangway_test_support)
target_link_options(notice_time PRIVATE LINKER:--disable-new-dtags)
set_target_properties(notice_time PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
