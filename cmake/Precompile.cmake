# Most of a source's compile time goes to the system's headers, so they are compiled once.

function(weft_header_set name)
  cmake_parse_arguments(PARSE_ARGV 1 set "" "" "OPTIONS;HEADERS")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_compile_options(${name} PRIVATE ${set_OPTIONS})
  list(TRANSFORM set_HEADERS REPLACE "(.+)" "<\\1>")
  target_precompile_headers(${name} PRIVATE ${set_HEADERS})
endfunction()

set(WEFT_COMMON_HEADERS
    algorithm array atomic chrono cstring deque functional map memory optional span string
    string_view unordered_map utility variant vector)
weft_header_set(weft_common_headers HEADERS ${WEFT_COMMON_HEADERS})

# For a library of optimised code.
function(weft_precompile target)
  target_precompile_headers(${target} REUSE_FROM weft_common_headers)
endfunction()

if(WEFT_TESTS)
  weft_header_set(weft_test_headers OPTIONS -O0 -DGTEST_HAS_PTHREAD=1
                  HEADERS ${WEFT_COMMON_HEADERS} random thread gtest/gtest.h gmock/gmock.h)
endif()

# For code that uses GoogleTest. Optimising it would cost more time than it saves.
function(weft_test_code target)
  target_compile_options(${target} PRIVATE -O0 -fPIC)
  target_include_directories(${target} PRIVATE .)
  target_precompile_headers(${target} REUSE_FROM weft_test_headers)
endfunction()

function(weft_test_program name)
  add_executable(${name} ${ARGN})
  weft_test_code(${name})
endfunction()
