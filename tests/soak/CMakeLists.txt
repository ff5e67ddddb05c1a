# The soak, on the harness of the black-box suite. Its long form is the configuration Full.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
weft_test_program(soak_test ${sources})
target_link_libraries(soak_test PRIVATE verbs_harness ${CMAKE_DL_LIBS})
add_dependencies(soak_test weft ibverbs rdmacm)
# Its malloc and mmap stand in front of the C library's.
set_target_properties(soak_test PROPERTIES ENABLE_EXPORTS ON)

# A SECONDARY path has only the long form.
function(soak_path name)
  cmake_parse_arguments(PARSE_ARGV 1 path "SECONDARY" "" "RUN;FLAGS")
  set(command ${PROJECT_SOURCE_DIR}/scripts/isolated ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weft run
              ${path_RUN} -- $<TARGET_FILE:soak_test> ${path_FLAGS})
  if(NOT path_SECONDARY)
    add_test(NAME soak.${name} COMMAND ${command})
  endif()
  add_test(NAME full-soak.${name} COMMAND ${command} --full CONFIGURATIONS Full)
  set_tests_properties(full-soak.${name} PROPERTIES TIMEOUT 3600)
endfunction()

set(no_rings --gtest_filter=-*OnOneHost.*)
soak_path(default)
soak_path(rings-only SECONDARY RUN --rings-only)
soak_path(share-pages SECONDARY RUN --share-pages)
soak_path(roce RUN --wire roce FLAGS --address=10.88.0.1 ${no_rings})
soak_path(iwarp RUN --wire iwarp FLAGS ${no_rings}:*InPlainVerbs*)
