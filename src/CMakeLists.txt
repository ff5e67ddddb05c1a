# A post or a poll passes through five rooms, and is much quicker when inlined across them.
include(CheckIPOSupported)
check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE LANGUAGES CXX)
# No loop here gains from vectors, and merged loads of fields just written stall the processor.
add_compile_options(-fno-tree-vectorize $<$<CONFIG:Release>:-O3>)
# GCC 16 guesses several targets for a virtual call, and flattening them all exhausts the memory.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16)
  add_compile_options(--param=max-devirt-targets=1)
  add_link_options(--param=max-devirt-targets=1)
endif()
# GCC takes these options from the precompiled header, whatever the command line says.
weft_header_set(weft_room_headers HEADERS ${WEFT_COMMON_HEADERS})

# These must not see the headers that other sources include.
set_source_files_properties(base/text.cpp abi/provider_refusals.cpp abi/verbs_refusals.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

weft_room(base)
target_link_libraries(weft_base PUBLIC weft_plumbing)
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Unlike GCC, clang links such objects only if it is told of them.
  target_link_options(weft_base INTERFACE ${CMAKE_CXX_COMPILE_OPTIONS_IPO})
endif()
target_compile_definitions(weft_base PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
# With this pass, GCC 12 can crash while it inlines a map's destructor at link time.
target_link_options(weft_base INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fno-ipa-sra>)
weft_room(wire USES base)
# The archive comes first, so that the preloaded library brings no other into a program.
find_library(WEFT_LIBDEFLATE NAMES libdeflate.a deflate REQUIRED DOC "From libdeflate-dev")
find_path(WEFT_DEFLATE_HEADERS libdeflate.h REQUIRED DOC "From libdeflate-dev")
target_include_directories(weft_wire SYSTEM PRIVATE ${WEFT_DEFLATE_HEADERS})
target_link_libraries(weft_wire PRIVATE ${WEFT_LIBDEFLATE})
weft_room(inspect USES wire)
weft_room(pin USES base)
weft_room(verbs USES inspect pin)
weft_room(transport USES verbs)
weft_room(fabric USES wire)
weft_room(link USES transport fabric)
weft_room(keeper USES link WITHOUT program)
weft_room(cm USES link)
weft_room(engine USES link)
weft_room(xrc USES transport fabric)
weft_room(adapter USES cm engine xrc)
weft_room(abi USES adapter TYPE OBJECT WITHOUT "(librdmacm|preload)")
# It lies above the calls, and defines the hooks that they declare.
weft_room(debug USES abi TYPE OBJECT)
# rsockets reach the adapter as any program does. From the rooms they take only headers.
weft_room(rsocket USES wire TYPE OBJECT)

foreach(version RANGE 25 99)
  string(APPEND private_versions "IBVERBS_PRIVATE_${version} {};\n")
endforeach()
configure_file(abi/libibverbs.map libibverbs.map @ONLY)

# The C++ runtime is linked in and hidden, because the host program may bring a newer one. The
# progress thread and the fork handlers outlive any dlclose.
function(weft_drop_in target version_script)
  set_target_properties(${target} PROPERTIES SOVERSION 1 LINK_DEPENDS ${version_script})
  target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL
                      LINKER:--version-script=${version_script} LINKER:-z,nodelete LINKER:-z,now
                      LINKER:-Bsymbolic-functions LINKER:--as-needed LINKER:--gc-sections)
  if(NOT WEFT_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
endfunction()

add_library(ibverbs SHARED)
target_link_libraries(ibverbs PRIVATE weft_abi weft_debug)
weft_drop_in(ibverbs ${CMAKE_CURRENT_BINARY_DIR}/libibverbs.map)

add_library(rdmacm SHARED abi/librdmacm/forward.cpp)
target_link_libraries(rdmacm PRIVATE weft_rsocket ibverbs)
set_target_properties(rdmacm PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
weft_drop_in(rdmacm ${CMAKE_CURRENT_SOURCE_DIR}/abi/librdmacm/librdmacm.map)

# The library looks for it in its own folder, and gives it no environment.
add_executable(weft-keeper keeper/program/main.cpp)
target_link_libraries(weft-keeper PRIVATE weft_keeper)
target_link_options(weft-keeper PRIVATE -static-libstdc++ LINKER:--as-needed LINKER:--gc-sections)
set_target_properties(weft-keeper PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_dependencies(ibverbs weft-keeper)

# The hooks run while a sanitizer sets itself up, so they are never sanitized themselves.
file(GLOB sources CONFIGURE_DEPENDS abi/preload/*.cpp)
add_library(weft-hooks SHARED ${sources})
target_include_directories(weft-hooks PRIVATE ${PROJECT_BINARY_DIR}/rooms/abi/src
                           ${PROJECT_BINARY_DIR}/rooms/pin/src ${PROJECT_BINARY_DIR}/rooms/base/src)
target_compile_options(weft-hooks PRIVATE -O2 -fno-sanitize=all -U_GLIBCXX_ASSERTIONS -fno-plt
                       -foptimize-sibling-calls)
target_link_options(weft-hooks PRIVATE -fno-sanitize=all LINKER:--as-needed LINKER:-z,now
                    LINKER:-z,defs)
add_dependencies(ibverbs weft-hooks)
