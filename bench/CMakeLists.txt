foreach(tool isolated_ranks setup_cost)
  add_executable(${tool} ${tool}.cpp $<TARGET_OBJECTS:gangway_abi>)
  target_link_libraries(${tool} PRIVATE gangway_cli)
endforeach()
