# Compiler settings and output folders for every target.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")
# Instrumented code compiles in little more than half the time of -O1.
set(CMAKE_CXX_FLAGS_SANITIZE "-Og -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")

# The libraries get a folder of their own, so that they never shadow the system's.
set(WEFT_LIBRARY_DIR lib/weft)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEFT_LIBRARY_DIR})

# Designated initialisers leave fields zero on purpose.
add_compile_options(-Wall -Wextra -Werror=switch -Wno-missing-field-initializers)
if(WEFT_WERROR)
  add_compile_options(-Werror)
endif()

if(WEFT_SANITIZE)
  add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()

# Before glibc 2.34 these are libraries of their own.
link_libraries(-pthread ${CMAKE_DL_LIBS})

find_path(WEFT_VERBS_HEADERS infiniband/verbs.h REQUIRED DOC "From libibverbs-dev")
find_path(WEFT_RDMACM_HEADERS rdma/rdma_cma.h REQUIRED DOC "From librdmacm-dev")
# Whatever is above the C ABI links these; `weft run` puts Weft's in their place.
find_library(WEFT_SYSTEM_IBVERBS ibverbs REQUIRED DOC "From libibverbs-dev")
find_library(WEFT_SYSTEM_RDMACM rdmacm REQUIRED DOC "From librdmacm-dev")
find_path(WEFT_FMT_HEADERS fmt/core.h REQUIRED DOC "From libfmt-dev")
include_directories(SYSTEM ${WEFT_VERBS_HEADERS} ${WEFT_RDMACM_HEADERS} ${WEFT_FMT_HEADERS})
