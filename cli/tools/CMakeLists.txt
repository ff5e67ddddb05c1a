# Each NAME.cpp here, with the sources in NAME/, is the program lib/weft/weft-NAME. Its
# "// Links:" line names the protocols that it uses.

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(weft_tool_support STATIC ${support})
weft_precompile(weft_tool_support)
target_include_directories(weft_tool_support PUBLIC .)
target_include_directories(weft_tool_support PRIVATE
                           $<TARGET_PROPERTY:weft_base,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(weft_tool_support PUBLIC weft_api ${CMAKE_DL_LIBS})

add_custom_target(weft_tools)
file(GLOB mains CONFIGURE_DEPENDS *.cpp)
foreach(main IN LISTS mains)
  cmake_path(GET main STEM name)
  file(GLOB parts CONFIGURE_DEPENDS ${name}/*.cpp)
  file(STRINGS ${main} links REGEX "^// Links:")
  string(REGEX MATCHALL " [a-z0-9_]+" links "${links}")
  list(TRANSFORM links REPLACE " " weft_)

  add_executable(weft-${name} ${main} ${parts})
  target_compile_options(weft-${name} PRIVATE -fPIC)
  weft_precompile(weft-${name})
  target_link_libraries(weft-${name} PRIVATE weft_tool_support ${links})
  set_target_properties(weft-${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(weft_tools weft-${name})
  install(TARGETS weft-${name} RUNTIME DESTINATION ${WEFT_LIBRARY_DIR})
endforeach()
