# What `make bench` compares with, beside the stock programs.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/helpers)

add_executable(vm_pingpong peers/vm_pingpong.cpp)
add_executable(wake_pingpong peers/wake_pingpong.cpp)
add_executable(memcpy_peer peers/memcpy_peer.cpp)
add_executable(tcp_peer peers/tcp_peer.cpp)
add_executable(idle_peer peers/idle_peer.cpp)
# Linked against the system's libraries, like any program that meets Weft under `weft run`.
target_link_libraries(idle_peer PRIVATE -lrdmacm -libverbs)

add_custom_target(bench_peers DEPENDS vm_pingpong wake_pingpong memcpy_peer tcp_peer idle_peer)

# A topic with programs of its own adds them to bench_peers.
file(GLOB topics CONFIGURE_DEPENDS peers/*.cmake)
foreach(topic IN LISTS topics)
  include(${topic})
endforeach()
