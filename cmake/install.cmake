# The library, its headers and the command. What goes into a wheel is in python/CMakeLists.txt.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

if(FERRULE_COMMAND)
  install(TARGETS ${FERRULE_PROGRAMS})
endif()
install(TARGETS ferrule_library EXPORT ferrule INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ferrule TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ferrule)
install(EXPORT ferrule NAMESPACE ferrule:: FILE ferrule-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ferrule-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ferrule-config-version.cmake DESTINATION ${package_folder})

# Paths are relative to the file itself, so the prefix may be chosen when installing.
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/ferrule.pc.in ferrule.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ferrule.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
