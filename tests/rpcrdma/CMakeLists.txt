weft_test_program(rpcrdma_test format_test.cpp endpoint_test.cpp source_port_test.cpp)
target_link_libraries(rpcrdma_test PRIVATE weft_rpcrdma GTest::gmock GTest::gtest_main)

foreach(wire local roce iwarp)
  add_test(NAME rpcrdma.${wire}
    COMMAND ${on_a_lab_host}
            --wire ${wire} -- $<TARGET_FILE:rpcrdma_test> --gtest_brief=1)
endforeach()
