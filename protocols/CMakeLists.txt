# Each folder with a CMakeLists.txt is a protocol, built on the C++ API alone. Its headers are
# included as "protocols/NAME/file.hpp", but those that are installed lie in include/weft/NAME.

set(door ${PROJECT_BINARY_DIR}/rooms/protocols)
file(MAKE_DIRECTORY ${door})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${door}/protocols SYMBOLIC)

# Makes the library weft_NAME of the folder's sources. USES names other protocols.
function(weft_protocol name)
  cmake_parse_arguments(PARSE_ARGV 1 protocol "" "" "USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(weft_${name} STATIC ${sources})
  target_include_directories(weft_${name} PUBLIC ${door})
  weft_precompile(weft_${name})
  list(TRANSFORM protocol_USES PREPEND weft_)
  target_link_libraries(weft_${name} PUBLIC weft_api ${protocol_USES})
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
