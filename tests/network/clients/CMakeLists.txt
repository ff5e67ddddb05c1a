# Programs that the network and interop tests run on each side. They use only the standard
# libraries, so they run on other adapters too.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/helpers)

foreach(name address_watch crowd refusals request_log routes stream_client stream_server)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE -lrdmacm -libverbs)
endforeach()
# It stands in for setsockopt.
set_target_properties(crowd PROPERTIES ENABLE_EXPORTS ON)
