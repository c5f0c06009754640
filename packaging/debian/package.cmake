# The Debian package: all that cmake --install gives, and the service, which it leaves out.
set(debian ${CMAKE_CURRENT_LIST_DIR})
set(only_packaged COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${debian}/flowring.properties DESTINATION /etc/flowring ${only_packaged})
install(FILES ${debian}/flowring.service DESTINATION /lib/systemd/system ${only_packaged})
install(FILES ${debian}/lintian-overrides RENAME flowring DESTINATION share/lintian/overrides ${only_packaged})

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES /\\.git ^${PROJECT_SOURCE_DIR}/build/ ^${PROJECT_BINARY_DIR}/)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL Unspecified service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${debian}/finish-files.cmake)

set(CPACK_PACKAGE_CONTACT "The flowring maintainers <flowring@localhost.invalid>"
    CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "exactly-once load balancing of flowfiles across a cluster")
set(CPACK_PACKAGE_DESCRIPTION [[
flowring carries lines and files from sources on an elected primary node to
every node of a cluster, journaled at both ends and encrypted between them.
This package has the program, its service, and the library for C, Python and Java.]])
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
set(CPACK_DEBIAN_PACKAGE_DEPENDS adduser)
# For the embedded ZooKeeper. The package "zookeeper" would bring a desktop's Java.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libzookeeper-java, default-jre-headless | java-runtime-headless")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64) # Links load it if it is there, so no tool finds the need.
    string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libipsec-mb1")
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-providers, jq, python3 (>= 3.11)")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${debian}/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
