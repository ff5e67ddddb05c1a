# `cmake --install` and the Debian package. Both can be moved as a whole: `weft` finds the
# libraries relative to itself, in a folder that the system's loader never searches.

install(TARGETS weft RUNTIME DESTINATION bin)
install(TARGETS ibverbs rdmacm weft-hooks LIBRARY DESTINATION ${WEFT_LIBRARY_DIR})
install(TARGETS weft-keeper RUNTIME DESTINATION ${WEFT_LIBRARY_DIR})
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
install(FILES LICENSE DESTINATION share/doc/weft RENAME copyright)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/weft OPTIONAL)
install(DIRECTORY docs DESTINATION share/doc/weft)

# The C++ API. Its archive lies in the private folder and is named by its whole path, because a -L
# for that folder would link programs to Weft's libibverbs in place of the system's.
install(TARGETS weft_api weft_sdp weft_rds weft_mesh ARCHIVE DESTINATION ${WEFT_LIBRARY_DIR})
install(DIRECTORY include/weft DESTINATION include)
install(DIRECTORY examples DESTINATION share/doc/weft)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(package/weft-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/weft-config.cmake.in package/weft-config.cmake @ONLY)
configure_file(cmake/weft.pc.in package/weft.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/weft-config.cmake
              ${PROJECT_BINARY_DIR}/package/weft-config-version.cmake DESTINATION share/cmake/weft)
install(FILES ${PROJECT_BINARY_DIR}/package/weft.pc DESTINATION share/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Weft developers")
set(CPACK_PACKAGE_DESCRIPTION
    "Runs unmodified libibverbs and librdmacm programs with no hardware, kernel\n\
module, daemon or root. The system's own RDMA libraries are left as they are.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-utils, rdmacm-utils, perftest, librdmacm-dev")
# Told of the private folder, dpkg-shlibdeps does not take our libibverbs for Debian's.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageOptions.cmake)
include(CPack)
