weft_test_program(rds_test session_test.cpp socket_test.cpp)
target_link_libraries(rds_test PRIVATE weft_rds GTest::gtest_main)

foreach(wire auto roce iwarp)
  add_test(NAME rds.${wire}
    COMMAND ${on_a_lab_host} --check
            --wire ${wire} -- $<TARGET_FILE:rds_test> --gtest_brief=1)
endforeach()
