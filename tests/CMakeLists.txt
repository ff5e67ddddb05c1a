find_package(GTest REQUIRED)
include(GoogleTest)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/unit/CMakeLists.txt)
  add_subdirectory(unit)
endif()
add_subdirectory(verbs)

# Stock programs cannot load a sanitized library, so their tests use the release build alone.
if(NOT WEFT_SANITIZE)
  add_subdirectory(programs/clients)
endif()
