find_package(GTest REQUIRED)

# It takes the options of `weft run`. No packet can leave it.
set(on_a_lab_host ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weft lab --hosts 1)

# A suite is a folder with a CMakeLists.txt. The programs in its clients/ serve pytest, which uses
# the release build alone, because stock programs cannot load a sanitized library.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
if(NOT WEFT_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  file(GLOB clients CONFIGURE_DEPENDS */clients/CMakeLists.txt)
elseif(WEFT_SANITIZE MATCHES thread)
  # In the other suites no two threads share an object.
  list(FILTER lists INCLUDE REGEX "/(unit|verbs|soak|rsocket)/CMakeLists.txt$")
endif()
foreach(list IN LISTS lists clients)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
