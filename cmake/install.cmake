# What `make install` and the .deb hold. Everything finds the rest by relative paths, so the tree can move.
include(CMakePackageConfigHelpers)

install(TARGETS gpuvm EXPORT gpuvm INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS gpuvm_preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY docs TYPE DOC PATTERN gpuvm.1 EXCLUDE)
install(DIRECTORY samples TYPE DOC)
install(FILES README.md CHANGELOG.md TYPE DOC OPTIONAL)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gpuvm)
install(EXPORT gpuvm NAMESPACE gpuvm:: FILE gpuvm-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(gpuvm-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/gpuvm-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/gpuvm.pc.in gpuvm.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gpuvm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(GPUVM_BUILD_TOOL)
  install(TARGETS gpuvm_cli)
  install(FILES docs/gpuvm.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The gpuvm project" CACHE STRING "The maintainer that the .deb names")
  set(CPACK_PACKAGE_DESCRIPTION "gpuvm protects the pages of host arrays, and copies between host and device only the\n"
                                "bytes that someone uses. It serves unmodified CUDA and OpenCL programs, and has a C API.")
  list(JOIN CPACK_PACKAGE_DESCRIPTION "" CPACK_PACKAGE_DESCRIPTION)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  # These are loaded at run time, where dpkg-shlibdeps cannot see them.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "ocl-icd-libopencl1 | libopencl1, libdw1 | libdw1t64")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd")
  include(CPack)
endif()
