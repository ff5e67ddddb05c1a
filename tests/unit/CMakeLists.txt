# The white-box suite. It links the rooms themselves, and gives them a fake clock and a fake wire.

file(GLOB sources CONFIGURE_DEPENDS *.cpp harness/*.cpp)
add_executable(unit_test ${sources})
target_include_directories(unit_test PRIVATE .)
target_link_libraries(unit_test PRIVATE weft_cm GTest::gtest_main)
target_compile_options(unit_test PRIVATE -O0) # optimising would cost more time than it saves

add_test(NAME unit COMMAND unit_test --gtest_brief=1)
set_tests_properties(unit PROPERTIES TIMEOUT 300)
