# The white-box suite. It links the rooms themselves, and gives them a fake clock and a fake wire.

file(GLOB sources CONFIGURE_DEPENDS *.cpp harness/*.cpp)
# Of the debug room, only this part works without the library around it.
weft_test_program(unit_test ${sources} ${PROJECT_SOURCE_DIR}/src/debug/modules.cpp)
target_include_directories(unit_test PRIVATE ${PROJECT_BINARY_DIR}/rooms/debug/src)
target_link_libraries(unit_test PRIVATE weft_adapter weft_keeper GTest::gtest_main isal) # isa-l is the oracle for CRC32C

add_test(NAME unit COMMAND unit_test --gtest_brief=1)
set_tests_properties(unit PROPERTIES TIMEOUT 300)
