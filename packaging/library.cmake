# libflowring: compiled once, then offered shared and static.
# Before xxHash 0.8, XXH3 gave other values than those in our formats.
pkg_check_modules(FLOWRING_NEEDS REQUIRED IMPORTED_TARGET liburing>=2.3 libxxhash>=0.8 liblz4 libssl>=3 libcrypto>=3)
flowring_require(sem_clockwait semaphore.h "" "The library needs glibc 2.30 or later.")
flowring_require(STATX_DIOALIGN sys/stat.h "" "The library needs the headers of Linux 6.1 or later.")

target_link_libraries(PkgConfig::FLOWRING_NEEDS INTERFACE ${CMAKE_DL_LIBS})
list(APPEND FLOWRING_NEEDS_LIBRARIES ${CMAKE_DL_LIBS})

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS transport/*.c balancer/*.c node/library/*.c)
if(FLOWRING_ZOOKEEPER)
    find_library(ZOOKEEPER_LIBRARY zookeeper_mt)
    if(NOT ZOOKEEPER_LIBRARY)
        message(FATAL_ERROR "Install libzookeeper-mt-dev, or build without it: -DFLOWRING_ZOOKEEPER=OFF")
    endif()
    flowring_require(zoo_set_servers_resolution_delay zookeeper/zookeeper.h ${ZOOKEEPER_LIBRARY}
                     "Install ZooKeeper's C client 3.7 or later, or build without it: -DFLOWRING_ZOOKEEPER=OFF")
    target_link_libraries(PkgConfig::FLOWRING_NEEDS INTERFACE ${ZOOKEEPER_LIBRARY})
    list(APPEND FLOWRING_NEEDS_LIBRARIES zookeeper_mt)
    list(FILTER library_sources EXCLUDE REGEX "/zookeeper/absent\\.c$")
else()
    list(FILTER library_sources EXCLUDE REGEX "/election/zookeeper/")
    list(APPEND library_sources node/library/election/zookeeper/absent.c)
endif()

# Only the header: the library itself is loaded by a node that asks for RDMA.
find_path(VERBS_INCLUDE_DIR infiniband/verbs.h)
if(VERBS_INCLUDE_DIR)
    list(FILTER library_sources EXCLUDE REGEX "/rdma/absent\\.c$")
else()
    list(FILTER library_sources EXCLUDE REGEX "/link/rdma/")
    list(APPEND library_sources transport/link/rdma/absent.c)
endif()

add_library(flowring-objects OBJECT ${library_sources})
set_target_properties(flowring-objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(flowring-objects PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(flowring-objects PRIVATE -fno-semantic-interposition)
target_link_libraries(flowring-objects PUBLIC PkgConfig::FLOWRING_NEEDS Threads::Threads PRIVATE flowring-warnings)

set(export_list ${PROJECT_SOURCE_DIR}/packaging/flowring.map)
add_library(flowring-shared SHARED $<TARGET_OBJECTS:flowring-objects>)
set_target_properties(flowring-shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      EXPORT_NAME flowring LINK_DEPENDS ${export_list})
target_link_options(flowring-shared PRIVATE LINKER:--version-script=${export_list})

# Joined into one object whose internal names are local, so that they cannot collide with a host's.
set(joined_object ${PROJECT_BINARY_DIR}/flowring.o)
add_custom_command(OUTPUT ${joined_object}
    COMMAND ${CMAKE_LINKER} -r -o ${joined_object} $<TARGET_OBJECTS:flowring-objects>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${joined_object}
    DEPENDS flowring-objects $<TARGET_OBJECTS:flowring-objects> ${export_list}
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(flowring-static STATIC ${joined_object})
set_target_properties(flowring-static PROPERTIES EXPORT_NAME static)

# What is installed names these for the linker alone, so a user of the shared library needs none of their -dev files.
list(TRANSFORM FLOWRING_NEEDS_LIBRARIES PREPEND -l OUTPUT_VARIABLE static_needs)
list(APPEND static_needs -pthread)
target_link_libraries(flowring-static INTERFACE "$<INSTALL_INTERFACE:${static_needs}>")

foreach(library flowring-shared flowring-static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME flowring LINKER_LANGUAGE C)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:PkgConfig::FLOWRING_NEEDS>
                                             $<BUILD_INTERFACE:Threads::Threads>)
    if(FLOWRING_TESTS AND NOT FLOWRING_SANITIZE) # The sanitizers add names of their own.
        add_custom_command(TARGET ${library} POST_BUILD VERBATIM
            COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-exports $<TARGET_FILE:${library}>)
    endif()
endforeach()
add_library(flowring::flowring ALIAS flowring-shared)
add_library(flowring::static ALIAS flowring-static)

if(NOT FLOWRING_INSTALL)
    return()
endif()

install(TARGETS flowring-shared flowring-static EXPORT flowring INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/flowring TYPE INCLUDE)

# Both descriptions find the prefix from where they lie, so the installed tree may be moved.
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
list(JOIN static_needs " " static_flags)
configure_file(packaging/flowring.pc.in flowring.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/flowring.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/flowring)
write_basic_package_version_file(flowringConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT flowring NAMESPACE flowring:: FILE flowringConfig.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/flowringConfigVersion.cmake DESTINATION ${package_dir})
