# Every process of a sweep loads this, so it needs nothing but the C library.
add_library(weft-witness MODULE witness.cpp)
target_compile_options(weft-witness PRIVATE -fno-exceptions)
target_link_options(weft-witness PRIVATE LINKER:--as-needed LINKER:-z,now)
target_link_libraries(weft-witness PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS weft-witness LIBRARY DESTINATION ${WEFT_LIBRARY_DIR})
