# A room is a folder of src/ and a library weft_<room>. Its include path holds links to itself
# and to the rooms that it USES, so including any other room fails to compile.

function(weft_room name)
  cmake_parse_arguments(PARSE_ARGV 1 room "" "TYPE;WITHOUT" "USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  if(room_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/src/${name}/${room_WITHOUT}/")
  endif()
  if(NOT room_TYPE)
    set(room_TYPE STATIC)
  endif()
  set(door ${PROJECT_BINARY_DIR}/rooms/${name}/src)
  file(MAKE_DIRECTORY ${door})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${door}/${name} SYMBOLIC)

  add_library(weft_${name} ${room_TYPE} ${sources})
  target_include_directories(weft_${name} PUBLIC ${door})
  target_precompile_headers(weft_${name} REUSE_FROM weft_room_headers)
  list(TRANSFORM room_USES PREPEND weft_)
  target_link_libraries(weft_${name} PUBLIC ${room_USES})
endfunction()

# The headers below both sides of the C ABI. Their door shows nothing of the C++ API beside them.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/rooms/plumbing/weft)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/weft/plumbing
     ${PROJECT_BINARY_DIR}/rooms/plumbing/weft/plumbing SYMBOLIC)
add_library(weft_plumbing INTERFACE)
target_include_directories(weft_plumbing INTERFACE ${PROJECT_BINARY_DIR}/rooms/plumbing)
