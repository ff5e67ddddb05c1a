# The soak, on the harness of the black-box suite. Its long form is the configuration Full.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
weft_test_program(soak_test ${sources})
target_link_libraries(soak_test PRIVATE verbs_harness ${CMAKE_DL_LIBS})
add_dependencies(soak_test weft ibverbs rdmacm)
# Its malloc and mmap stand in front of the C library's.
set_target_properties(soak_test PROPERTIES ENABLE_EXPORTS ON)

# A SECONDARY path has only the long form. Its SLEEPER spends its time waiting for timers, so that
# case's seeds are split among tests that can wait side by side.
function(soak_path name)
  cmake_parse_arguments(PARSE_ARGV 1 path "SECONDARY" "SLEEPER" "RUN;FLAGS;WITHOUT")
  set(command ${on_a_lab_host}
              ${path_RUN} -- $<TARGET_FILE:soak_test> ${path_FLAGS})
  list(JOIN path_WITHOUT ":" without)
  if(NOT path_SECONDARY)
    add_test(NAME soak.${name} COMMAND ${command} --gtest_filter=-${without})
  endif()
  set(tests full-soak.${name})
  add_test(NAME ${tests} COMMAND ${command} --full --gtest_filter=-${path_SLEEPER}:${without}
           CONFIGURATIONS Full)
  if(path_SLEEPER)
    foreach(part RANGE 1 4)
      list(APPEND tests full-soak.${name}.${part})
      add_test(NAME full-soak.${name}.${part}
               COMMAND ${command} --full --gtest_filter=${path_SLEEPER} --part=${part}/4
               CONFIGURATIONS Full)
    endforeach()
  endif()
  set_tests_properties(${tests} PROPERTIES TIMEOUT 3600)
endfunction()

soak_path(default SLEEPER Scribbler*)
soak_path(rings-only SECONDARY RUN --rings-only SLEEPER Scribbler*)
soak_path(share-pages SECONDARY RUN --share-pages SLEEPER Scribbler*)
soak_path(roce RUN --wire roce FLAGS --address=10.77.0.1 WITHOUT *OnOneHost.* SLEEPER Casualty.*)
soak_path(iwarp RUN --wire iwarp WITHOUT *OnOneHost.* *InPlainVerbs*)
