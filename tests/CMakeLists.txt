find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(unit)
add_subdirectory(verbs)

# Stock programs cannot load a sanitized library, so their tests use the release build alone.
if(NOT WEFT_SANITIZE)
  add_subdirectory(programs/clients)
  add_subdirectory(network/clients)
endif()
