find_path(WEFT_CLI11_HEADERS CLI/CLI.hpp REQUIRED DOC "From libcli11-dev")

# The tests of a sanitized build need only `weft run`.
if(WEFT_SANITIZE)
  add_compile_options(-O0 -fno-sanitize=all)
else()
  add_subdirectory(tools)
  add_subdirectory(witness)
endif()
# Optimising CLI11 and the JSON library takes long, and nobody waits for them.
set_source_files_properties(main.cpp debug/json.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB sources CONFIGURE_DEPENDS *.cpp doctor/*.cpp debug/*.cpp lab/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(weft_commands STATIC ${sources})
target_include_directories(weft_commands PUBLIC .)
target_compile_definitions(weft_commands PRIVATE WEFT_LIBRARY_DIR="${WEFT_LIBRARY_DIR}")
target_link_libraries(weft_commands PUBLIC weft_base ${CMAKE_DL_LIBS})

add_executable(weft main.cpp)
target_include_directories(weft SYSTEM PRIVATE ${WEFT_CLI11_HEADERS})
target_link_libraries(weft PRIVATE weft_commands)
if(TARGET weft-witness)
  add_dependencies(weft weft-witness)
endif()

# The man page and the completions come from the same tables as --help.
add_executable(weft_manual manual/main.cpp manual/man_page.cpp manual/completion.cpp)
target_link_libraries(weft_manual PRIVATE weft_commands)
set_target_properties(weft_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(weft_document format path)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${file} COMMAND weft_manual ${format} ${file} DEPENDS weft_manual)
  target_sources(weft_documents PRIVATE ${file})
endfunction()

# A sanitized tool may not run where the build does, and those builds are never installed.
if(NOT WEFT_SANITIZE)
  add_custom_target(weft_documents ALL)
  weft_document(man man/man1/weft.1)
  weft_document(bash bash-completion/completions/weft)
  weft_document(zsh zsh/vendor-completions/_weft)
endif()
