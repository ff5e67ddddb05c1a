file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(WEFT_SANITIZE)
  list(FILTER sources EXCLUDE REGEX "/allocation_test") # sanitizers need their own operator new
endif()
weft_test_program(api_test ${sources})
target_link_libraries(api_test PRIVATE weft_rping GTest::gtest_main)
# Lets a test stand in for the kernel that removes a device.
target_link_options(api_test PRIVATE LINKER:--wrap=rdma_get_cm_event)

# Runs the suite but for the cases that match `without`. The rest are options of `weft run`.
function(api_path name without)
  add_test(NAME api.${name}
    COMMAND ${on_a_lab_host} ${ARGN}
            -- $<TARGET_FILE:api_test> --gtest_brief=1 --gtest_filter=*-${without})
endfunction()

api_path(default "")
api_path(roce "" --wire roce)
api_path(iwarp InfiniBand.* --wire iwarp)
if(NOT WEFT_SANITIZE)
  api_path(infiniband "" --link infiniband)
  api_path(checked "" --check)
endif()
