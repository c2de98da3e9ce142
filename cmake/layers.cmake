# add_layer(NAME FOLDERS ... [USES ...] [EXCLUDE REGEX]) makes the static library gangway_NAME of
# those folders of src/. It may use only the layers that it names, and what they use.
function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" EXCLUDE "FOLDERS;USES")
  list(TRANSFORM layer_FOLDERS APPEND /*.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer_FOLDERS})
  if(layer_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${layer_EXCLUDE})
  endif()
  list(TRANSFORM layer_USES PREPEND gangway_)
  add_library(gangway_${name} STATIC ${sources})
  target_link_libraries(gangway_${name} PUBLIC gangway_options INTERFACE ${layer_USES})

  # An archive may refer to anything, so each is also linked whole, with only what it may use.
  if(GANGWAY_TESTS AND NOT GANGWAY_SANITIZE)
    add_executable(check_${name} $<TARGET_OBJECTS:gangway_${name}>)
    target_link_libraries(check_${name} PRIVATE gangway_${name})
    target_link_options(check_${name} PRIVATE LINKER:--export-dynamic,--defsym=main=0)
    set_target_properties(check_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY layer_checks)
  endif()
endfunction()
