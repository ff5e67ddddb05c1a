weft_test_program(sdp_test rules_test.cpp stream_test.cpp)
target_link_libraries(sdp_test PRIVATE weft_sdp GTest::gmock GTest::gtest_main)

foreach(wire local roce iwarp)
  add_test(NAME sdp.${wire}
    COMMAND ${on_a_lab_host}
            --wire ${wire} -- $<TARGET_FILE:sdp_test> --gtest_brief=1)
endforeach()
