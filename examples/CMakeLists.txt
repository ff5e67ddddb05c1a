# A project of its own, built against an installed Weft:
#   cmake -S examples -B /tmp/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.21)
project(weft_examples LANGUAGES CXX)

find_package(weft 0.1 REQUIRED)

foreach(name echo key_value file_transfer failover)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE weft::weft)
endforeach()
