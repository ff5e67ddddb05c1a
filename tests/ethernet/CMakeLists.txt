weft_test_program(ethernet_test switch_test.cpp)
target_link_libraries(ethernet_test PRIVATE weft_ethernet GTest::gtest_main)

foreach(wire auto roce iwarp)
  add_test(NAME ethernet.${wire}
    COMMAND ${on_a_lab_host} --check
            --wire ${wire} -- $<TARGET_FILE:ethernet_test> --gtest_brief=1)
endforeach()
