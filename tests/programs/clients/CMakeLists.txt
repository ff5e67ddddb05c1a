# Programs that stand in for users' own. They are built against the system's libraries and meet
# Weft only under `weft run`.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/helpers)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_library(WEFT_SYSTEM_VERBS ibverbs REQUIRED DOC "From libibverbs-dev")

function(weft_client name source)
  cmake_parse_arguments(PARSE_ARGV 2 client "" "SANITIZE" "LINKS")
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${client_LINKS})
  if(client_SANITIZE)
    target_compile_options(${name} PRIVATE -fsanitize=${client_SANITIZE})
    target_link_options(${name} PRIVATE -fsanitize=${client_SANITIZE})
  endif()
endfunction()

weft_client(mpi_check mpi_check.cpp LINKS MPI::MPI_CXX)

weft_client(reuse_mpi reuse_mpi.cpp LINKS MPI::MPI_CXX)

# Each is a program, and also a module that run_module loads.
function(weft_client_and_module name)
  add_library(${name}_code OBJECT ${name}.cpp)
  target_compile_options(${name}_code PRIVATE -fPIC -fvisibility=default)
  weft_client(${name} $<TARGET_OBJECTS:${name}_code> LINKS ${ARGN})
  add_library(${name}_module MODULE $<TARGET_OBJECTS:${name}_code>)
  target_link_libraries(${name}_module PRIVATE ${ARGN})
  set_target_properties(${name}_module PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

weft_client_and_module(reuse_ucx ucp ucs)
weft_client_and_module(reuse_fabric fabric)
weft_client(run_module run_module.cpp LINKS ${CMAKE_DL_LIBS})

weft_client(self_send_asan self_send.cpp SANITIZE address LINKS ${WEFT_SYSTEM_VERBS})
weft_client(self_send_dlopen self_send.cpp LINKS ${CMAKE_DL_LIBS})
target_compile_definitions(self_send_dlopen PRIVATE LOAD_AT_RUN_TIME)

weft_client(sysfs_host_plain sysfs_host.cpp)
weft_client(sysfs_host_asan sysfs_host.cpp SANITIZE address)
weft_client(sysfs_host_tsan sysfs_host.cpp SANITIZE thread)

weft_client(refuse_call refuse_call.cpp)

add_library(held_connect MODULE held_connect.cpp)
target_link_libraries(held_connect PRIVATE ${CMAKE_DL_LIBS})
add_library(patched_calls MODULE patched_calls.cpp)
set_target_properties(held_connect patched_calls PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
