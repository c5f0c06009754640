flowring_require(pidfd_open sys/pidfd.h ""
                 "The program needs glibc 2.36 or later. To build only the library: -DFLOWRING_PROGRAM=OFF")

# What every command builds on, bench included. The library's copy of the basics is hidden, so they are linked again.
pkg_check_modules(BASE_NEEDS REQUIRED IMPORTED_TARGET libxxhash jansson>=2.11 libcrypto)
file(GLOB base_sources CONFIGURE_DEPENDS base/*.c)
add_library(flowring-base STATIC ${base_sources}
            "$<FILTER:$<TARGET_OBJECTS:flowring-objects>,INCLUDE,/transport/base/>")
add_dependencies(flowring-base flowring-objects)
target_include_directories(flowring-base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(flowring-base PUBLIC flowring::static Threads::Threads PkgConfig::BASE_NEEDS PRIVATE flowring-warnings)

pkg_check_modules(PROCESSORS_NEED REQUIRED IMPORTED_TARGET
                  libpcre2-8>=10.30 libxxhash yaml-0.1 libcurl>=7.87 zlib libmicrohttpd>=0.9.74 gnutls>=3.5.7
                  libzstd>=1.4 liblzma liblz4)
find_package(BZip2 REQUIRED)
file(GLOB_RECURSE processor_sources CONFIGURE_DEPENDS net/*.c processors/*.c flow/*.c)
add_library(flowring-processors STATIC ${processor_sources})
target_include_directories(flowring-processors PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(flowring-processors PUBLIC flowring-base PkgConfig::PROCESSORS_NEED BZip2::BZip2
                                          PRIVATE flowring-warnings)

pkg_check_modules(PROGRAM_NEEDS REQUIRED IMPORTED_TARGET GLOBAL expat)
file(GLOB command_sources CONFIGURE_DEPENDS cli/*/*.c admin/*.c nifi/*.c)
file(GLOB page_files CONFIGURE_DEPENDS admin/page/*)
add_custom_command(OUTPUT page_files.c DEPENDS admin/embed.cmake ${page_files} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DDIRECTORY=${CMAKE_CURRENT_SOURCE_DIR}/admin/page -DOUTPUT=page_files.c
            -P ${CMAKE_CURRENT_SOURCE_DIR}/admin/embed.cmake)
add_library(flowring-commands STATIC cli/commands.c ${command_sources} page_files.c)
target_link_libraries(flowring-commands PUBLIC flowring-bench flowring-processors
                                        PRIVATE PkgConfig::PROGRAM_NEEDS flowring-warnings)

add_executable(flowring-program cli/main.c)
set_target_properties(flowring-program PROPERTIES OUTPUT_NAME flowring)
target_link_libraries(flowring-program PRIVATE flowring-commands flowring-warnings)

add_executable(flowring-describe describe/main.c)
target_link_libraries(flowring-describe PRIVATE flowring-commands flowring-warnings)
