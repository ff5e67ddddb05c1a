# rsockets as a program sees them, with both ends in one process; and their formats and accounts.

set(parts ${PROJECT_SOURCE_DIR}/src/rsocket)
weft_test_program(rsocket_test stream_test.cpp waiting_test.cpp datagram_test.cpp format_test.cpp
                  guest_test.cpp epoll_test.cpp leak_check.cpp
                  ${parts}/address.cpp ${parts}/flow.cpp ${parts}/formats.cpp)
target_include_directories(rsocket_test PRIVATE ${PROJECT_SOURCE_DIR}/src ../verbs)
target_link_libraries(rsocket_test PRIVATE GTest::gtest_main ${WEFT_SYSTEM_RDMACM}
                      ${WEFT_SYSTEM_IBVERBS} weft_plumbing ${CMAKE_DL_LIBS})

set(left_out "")
if(WEFT_SANITIZE MATCHES thread)
  # TSan allows no thread after a fork, and loses track of one that is cancelled in sem_wait.
  set(left_out "Processes.*:Guest.*:Cancel.*")
elseif(WEFT_SANITIZE)
  # ASan loses track of a main thread that ends first, and a fork may copy its allocator's lock taken.
  set(left_out "Guest.AProcess*:Guest.*ForkHandler*")
endif()

# Runs the suite in a network of its own, with further options of `weft run`.
function(rsocket_path name)
  add_test(NAME rsocket.${name}
    COMMAND ${on_a_lab_host} ${ARGN}
            -- $<TARGET_FILE:rsocket_test> --gtest_brief=1 --gtest_filter=*-${left_out})
endfunction()

rsocket_path(default)
if(NOT WEFT_SANITIZE)
  rsocket_path(roce --wire roce)
  rsocket_path(checked --check)
  set(left_out "BadUdPeer.*") # iWARP has no UD
  rsocket_path(iwarp --wire iwarp)
endif()
