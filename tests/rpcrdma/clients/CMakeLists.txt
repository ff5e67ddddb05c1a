set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/helpers)

add_executable(send_words send_words.cpp)
target_link_libraries(send_words PRIVATE weft_api)

add_executable(rpc_server rpc_server.cpp)
target_link_libraries(rpc_server PRIVATE weft_rpcrdma)
