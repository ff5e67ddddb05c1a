# Programs with mistakes, each beside its corrected twin. Their stacks are part of the tests.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/helpers)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(twins ${sources})
target_compile_options(twins PRIVATE -O0 -g1)
target_link_libraries(twins PRIVATE ${WEFT_SYSTEM_RDMACM} ${WEFT_SYSTEM_IBVERBS})

add_executable(twins_asan rig.cpp buffers.cpp)
target_compile_options(twins_asan PRIVATE -O0 -g1 -fsanitize=address)
target_link_options(twins_asan PRIVATE -fsanitize=address)
target_link_libraries(twins_asan PRIVATE ${WEFT_SYSTEM_RDMACM} ${WEFT_SYSTEM_IBVERBS})
set_target_properties(twins_asan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# One program under each compiler's ThreadSanitizer, whose run-time libraries differ.
find_program(WEFT_GCC g++ REQUIRED)
find_program(WEFT_CLANG clang++ REQUIRED DOC "From clang")
set(source ${CMAKE_CURRENT_SOURCE_DIR}/racing/threads.cpp)
foreach(name gcc clang)
  string(TOUPPER ${name} compiler)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/threads_${name})
  add_custom_command(OUTPUT ${program} DEPENDS ${source}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    COMMAND ${WEFT_${compiler}} -std=c++20 -Wall -Wextra -Werror -g1 -fsanitize=thread ${source}
            -o ${program} ${WEFT_SYSTEM_RDMACM} ${WEFT_SYSTEM_IBVERBS})
  add_custom_target(threads_under_${name} ALL DEPENDS ${program})
endforeach()
