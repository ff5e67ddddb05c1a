# `cmake --install` and the Debian package. Both can be moved as a whole: `weft` finds the
# libraries relative to itself, in a folder that the system's loader never searches.

install(TARGETS weft RUNTIME DESTINATION bin)
install(TARGETS ibverbs rdmacm LIBRARY DESTINATION ${WEFT_LIBRARY_DIR})
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
install(FILES LICENSE DESTINATION share/doc/weft RENAME copyright)
install(FILES README.md DESTINATION share/doc/weft OPTIONAL)
install(DIRECTORY docs DESTINATION share/doc/weft)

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
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-utils, rdmacm-utils, perftest")
# Told of the private folder, dpkg-shlibdeps does not take our libibverbs for Debian's.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
include(CPack)
